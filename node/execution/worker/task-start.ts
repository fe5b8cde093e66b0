/** Starts a task as a process of the worker's own, with pipes for its logs. */

import type { LogName } from '../../../protocols/files.ts'
import { errorCode, errorMessage } from '../../base/errors.ts'
import type { LogPipe, OpenLogPipe } from '../processes/log-pipes.ts'
import { newMark } from '../processes/process-mark.ts'
import { identify, signalProcess } from '../processes/process-table.ts'
import type { Exit, KernelCounts, Program } from '../processes/program.ts'
import { behindReaper } from '../processes/reaper.ts'
import { settlesWithin } from '../processes/settles-within.ts'
import type { StartProcess } from '../processes/start-process.ts'
import { TaskProcesses } from '../processes/task-processes.ts'
import { CannotStartError, type Verdict } from '../verdict.ts'
import { appendJournal } from './journal.ts'
import type { AttemptFolder } from './layout.ts'
import { ReaperReport } from './reaper-report.ts'
import type { TaskSetup } from './task-setup.ts'

/** A task's process is looked up in /proc only if it lives this long, as that costs more than starting it. */
const IDENTIFY_AFTER_MS = 5
/** A reaper that is still there this long after the task waits for a process that cannot be ended. */
const REAPER_PATIENCE_MS = 5_000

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
  /** The kernel's counts, if the exit did not bring the last word on them. Call once the processes are gone. */
  lastCounts?(): Promise<KernelCounts | undefined>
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
    const report = setup.isReaped ? new ReaperReport(openLogPipe) : undefined
    if (report) {
      pipes.push(report.pipe)
      fds.push(report.pipe.writeFd)
    }
    const first = report ? behindReaper(program, fds.length) : program
    const { pid, exit, isSibling } = await startProcess(first, fds, traits.mark)
    const leader = settlesWithin(exit, IDENTIFY_AFTER_MS).then((hasEnded) => ({
      pid,
      start: hasEnded ? '' : recordLeader(folder, pid),
    }))
    const processes = leader.then((identity) => {
      const reaping = report && { isLauncher: true, allEnded: report.allEnded }
      const found = new TaskProcesses(traits, { ...identity, bornMs, isSibling, ...reaping })
      setup.limits?.watch(found, onBroken)
      return found
    })
    if (!report) return { bornMs, exit, processes, closeLogs }
    const lastCounts = async (): Promise<KernelCounts | undefined> => {
      const isOver = await settlesWithin(Promise.race([report.allEnded, exit]), REAPER_PATIENCE_MS)
      if (!isOver) signalProcess(await leader, 'SIGKILL')
      return report.counted
    }
    return { bornMs, exit: report.taskExit(exit), processes, lastCounts, closeLogs }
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
