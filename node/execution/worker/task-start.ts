/** Starts a task as a process of the worker's own, with pipes for its logs. */

import type { LogName } from '../../../protocols/files.ts'
import { errorCode, errorMessage } from '../../base/errors.ts'
import type { LogPipe, OpenLogPipe } from '../processes/log-pipes.ts'
import { newMark } from '../processes/process-mark.ts'
import { identify } from '../processes/process-table.ts'
import type { Exit, Program } from '../processes/program.ts'
import type { StartProcess } from '../processes/start-process.ts'
import { TaskProcesses } from '../processes/task-processes.ts'
import { CannotStartError, type Verdict } from '../verdict.ts'
import { appendJournal } from './journal.ts'
import type { AttemptFolder } from './layout.ts'
import type { TaskSetup } from './task-setup.ts'

/** A task's process is looked up in /proc only if it lives this long, as that costs more than starting it. */
const IDENTIFY_AFTER_MS = 5

/** If it returns a promise, the task's writes are held up until that resolves. */
export type Print = (log: LogName, chunk: Buffer) => Promise<void> | undefined

/** Who hears of a running task's logs, and of a limit that it breaks. */
export interface Watchers {
  print: Print
  onBroken(verdict: Verdict): void
}

type Processes = Pick<TaskProcesses, 'pids' | 'end' | 'endLeftovers'>

export interface RunningTask {
  /** By `performance.now()`. */
  bornMs: number
  exit: Promise<Exit>
  /** Never rejects. */
  processes: Processes | Promise<Processes>
  /** Passes on the rest of the logs. Call once the processes are gone. */
  closeLogs(): void
}

export interface Starting extends Watchers {
  folder: AttemptFolder
  openLogPipe: OpenLogPipe
  startProcess: StartProcess
}

export async function startTask(program: Program, setup: TaskSetup, starting: Starting): Promise<RunningTask> {
  const { folder, openLogPipe, startProcess, print, onBroken } = starting
  const pipes: LogPipe[] = []
  const closeLogs = (): void => {
    for (const pipe of pipes) pipe.close()
  }
  try {
    for (const log of ['stdout', 'stderr'] as const)
      pipes.push(openLogPipe((chunk) => print(log, chunk), setup.ids?.uid))
    const traits = { mark: newMark(), ...setup.traits }
    appendJournal(folder, { ...traits, tmpLink: setup.plan.sharedLink ?? setup.plan.tmpLink, startedAtMs: Date.now() })
    const bornMs = performance.now()
    const fds = [...pipes.map((pipe) => pipe.writeFd), ...setup.arm()]
    const { pid, exit, isSibling } = await startProcess(program, fds, traits.mark)
    const processes = settlesWithin(exit, IDENTIFY_AFTER_MS).then((hasEnded) => {
      const start = hasEnded ? '' : recordLeader(folder, pid)
      const found = new TaskProcesses(traits, { pid, start, bornMs, isSibling })
      setup.limits?.watch(found, onBroken)
      return found
    })
    return { bornMs, exit, processes, closeLogs }
  } catch (error) {
    closeLogs()
    if (errorCode(error) !== 'E2BIG') throw error
    const name = setup.plan.script === undefined ? setup.plan.program : 'the script'
    throw new CannotStartError(name, 'its arguments and variables are too long: pass them in a file')
  }
}

/** Tells a later worker which process is the task's first. Returns that one's `start`, or '' if it has exited. */
function recordLeader(folder: AttemptFolder, pid: number): string {
  let start = ''
  try {
    start = identify(pid)?.start ?? ''
    appendJournal(folder, { leader: { pid, start } })
  } catch (error) {
    console.error(`cannot record process ${pid}: ${errorMessage(error)}`)
  }
  return start
}

/** It clears its timer, which would otherwise wake the worker once more for every short task. */
function settlesWithin(promise: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms, false)
    void promise.then(() => resolve(true)).then(() => clearTimeout(timer))
  })
}
