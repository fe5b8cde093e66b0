/**
 * One attempt from its launch to its outcome: stage, spawn, wait, end every process, collect.
 * The first verdict stands, be it the task's own exit, its time limit or a stop from outside.
 */
import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, statfsSync } from 'node:fs'
import type { Outcome } from '../../protocols/outcome.ts'
import { formatDuration } from '../../protocols/units.ts'
import type { Launch } from '../../protocols/worker.ts'
import { errorCode, errorMessage } from '../errors.ts'
import type { SiteFolder } from '../site-folder.ts'
import { type Attempt, type Logs, type Verdict, withLogs } from './attempt.ts'
import { BoundedLog } from './bounded-log.ts'
import { type StagedInput, stageInputs } from './inputs.ts'
import { appendJournal } from './journal.ts'
import { type AttemptFolder, attemptFolder } from './layout.ts'
import type { LogPipe, LogPipes } from './log-pipes.ts'
import { collectOutputs } from './outputs.ts'
import { type Marker, newMark } from './process-mark.ts'
import { identify } from './process-table.ts'
import { CannotStartError, type Program, prepareProgram } from './program.ts'
import { TaskProcesses } from './task-processes.ts'

/** `setTimeout` fires at once when given more. */
const MAX_TIMER_MS = 2 ** 31 - 1
const FULL_DISK_BYTES = 1024 * 1024

/** What all attempts of a worker share. */
export interface Workshop {
  site: SiteFolder
  pipes: LogPipes
  marker: Marker | undefined
}

export class FreshAttempt implements Attempt {
  readonly folder: AttemptFolder
  readonly logs: Logs
  readonly outcome: Promise<Outcome>
  readonly #launch: Launch
  readonly #workshop: Workshop
  readonly #onStarted: () => void
  #verdict: Verdict | undefined
  #onVerdict: (() => void) | undefined
  #ranMs: number | undefined
  #timer: NodeJS.Timeout | undefined

  /** Begins after `turn`. */
  constructor(launch: Launch, workshop: Workshop, turn: Promise<void>, onStarted: () => void) {
    this.#launch = launch
    this.#workshop = workshop
    this.#onStarted = onStarted
    this.folder = attemptFolder(workshop.site, launch.attempt)
    this.logs = { stdout: new BoundedLog(this.folder.stdout), stderr: new BoundedLog(this.folder.stderr) }
    this.outcome = turn
      .then(() => this.#run())
      .catch((error): Outcome => ({ ...verdictOnError(error), ranMs: this.#ranMs }))
      .then((outcome) => withLogs(outcome, this.logs))
  }

  stop(verdict: Verdict): void {
    this.#verdict ??= verdict
    this.#onVerdict?.()
  }

  async #run(): Promise<Outcome> {
    const { root, task, home, tmp } = this.folder
    for (const dir of [root, task, home, tmp]) mkdirSync(dir)
    const stopped = (): boolean => this.#verdict !== undefined
    const staged = await stageInputs(this.#launch.inputs, { blobs: this.#workshop.site.blobs, to: task, stopped })
    if (this.#verdict) return this.#verdict

    const program = prepareProgram(this.#launch, this.folder)
    const pipes: LogPipe[] = []
    try {
      for (const log of Object.values(this.logs)) pipes.push(this.#workshop.pipes.open((chunk) => log.append(chunk)))
      await this.#execute(program, pipes)
    } finally {
      for (const pipe of pipes) pipe.close()
    }
    return this.#collect(staged)
  }

  async #execute(program: Program, pipes: LogPipe[]): Promise<void> {
    const mark = newMark()
    appendJournal(this.folder, { mark, startedAtMs: Date.now() })
    const bornMs = performance.now()
    const child = this.#spawn(program, mark, pipes)
    if (child.pid === undefined) throw (await once(child, 'error'))[0]

    // From here on nothing may throw before the processes are gone.
    const processes = new TaskProcesses(mark, this.#recordLeader(child.pid), bornMs)
    this.#onStarted()
    let exited = false
    await new Promise<void>((resolve) => {
      this.#onVerdict = resolve
      this.#enforceTimeLimit(bornMs)
      child.once('exit', (code, signal) => {
        exited = true
        this.stop(this.#verdictOnExit(code, signal))
      })
    })
    clearTimeout(this.#timer)
    this.#ranMs = Math.round(performance.now() - bornMs)
    await (exited ? processes.endLeftovers() : processes.end())
  }

  #spawn({ command, cwd, env }: Program, mark: number, pipes: LogPipe[]): ChildProcess {
    const [file = '', ...args] = this.#workshop.marker?.(command, mark) ?? command
    try {
      return spawn(file, args, { cwd, env, detached: true, stdio: ['ignore', ...pipes.map((pipe) => pipe.writeFd)] })
    } catch (error) {
      if (errorCode(error) !== 'E2BIG') throw error
      throw new CannotStartError(command[0] ?? '', 'its arguments and variables are too long: pass them in a file')
    }
  }

  #recordLeader(pid: number): { pid: number; start: string } {
    // A leader that has exited already still names its session.
    let leader = { pid, start: '' }
    try {
      leader = identify(pid) ?? leader
      appendJournal(this.folder, { leader })
    } catch (error) {
      console.error(`cannot record process ${pid}: ${errorMessage(error)}`)
    }
    return leader
  }

  #enforceTimeLimit(bornMs: number): void {
    const { timeSeconds } = this.#launch
    if (timeSeconds === undefined) return
    const leftMs = bornMs + timeSeconds * 1000 - performance.now()
    if (leftMs > 0) this.#timer = setTimeout(() => this.#enforceTimeLimit(bornMs), Math.min(leftMs, MAX_TIMER_MS))
    else this.stop({ result: 'failed', reason: `time limit of ${formatDuration(timeSeconds)} reached` })
  }

  #verdictOnExit(code: number | null, signal: NodeJS.Signals | null): Verdict {
    if (code === 0) return { result: 'succeeded', exitCode: 0 }
    const reason = code === null ? `signal ${signal}` : `exit code ${code}`
    if (!this.#launch.workdir && hasNoRoom(this.folder.root)) {
      return { result: 'fault', reason: `the site's disk is full, and the task ended with ${reason}` }
    }
    return { result: 'failed', reason, exitCode: code ?? undefined }
  }

  async #collect(staged: Map<string, StagedInput>): Promise<Outcome> {
    const ended: Outcome = { result: 'fault', ...this.#verdict, ranMs: this.#ranMs }
    if (this.#launch.workdir || ended.result === 'fault') return ended
    const succeeded = ended.result === 'succeeded'
    try {
      const { files: outputs, problem } = await collectOutputs(this.folder.task, this.#launch.outputs, staged)
      if (succeeded && problem) return { ...ended, outputs, result: 'failed', reason: `outputs: ${problem}` }
      return { ...ended, outputs }
    } catch (error) {
      if (!succeeded) return ended
      return { result: 'fault', reason: `cannot collect the outputs: ${errorMessage(error)}`, ranMs: this.#ranMs }
    }
  }
}

function verdictOnError(error: unknown): Verdict {
  if (error instanceof CannotStartError) return { result: 'failed', reason: error.message, exitCode: error.exitCode }
  return { result: 'fault', reason: errorMessage(error) }
}

function hasNoRoom(dir: string): boolean {
  try {
    const { bavail, bsize, blocks } = statfsSync(dir)
    return blocks > 0 && bavail * bsize < FULL_DISK_BYTES
  } catch {
    return false
  }
}
