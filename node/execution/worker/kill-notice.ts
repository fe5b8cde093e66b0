/**
 * Has a batch script's log say why it was killed. The log is its user's file, so the line is written by a command that
 * starts as the task did: under its account, and in its sandbox.
 */
import { setTimeout as delay } from 'node:timers/promises'
import type { Launch } from '../../../protocols/worker.ts'
import { errorMessage } from '../../base/errors.ts'
import { newMark } from '../processes/process-mark.ts'
import { identify } from '../processes/process-table.ts'
import type { Program } from '../processes/program.ts'
import { TaskProcesses } from '../processes/task-processes.ts'
import { killNoticeCommand } from '../scheduler-emulation.ts'
import type { KillCause } from '../schedulers/scheduler.ts'
import type { Verdict } from '../verdict.ts'
import type { TaskSetup } from './task-setup.ts'
import type { Starting } from './task-start.ts'

const PATIENCE_MS = 5_000

/** Call once the task's processes are gone. `program` is what it was started from. Never rejects. */
export async function writeKillNotice(
  launch: Launch,
  verdict: Verdict | undefined,
  { program, setup }: { program: Program; setup: TaskSetup },
  { openLogPipe, startProcess, print }: Pick<Starting, 'openLogPipe' | 'startProcess' | 'print'>,
): Promise<void> {
  const cause = verdict && causeOf(verdict)
  const notice = killNoticeCommand(launch)
  if (!cause || !notice) return
  const command = [...program.command.slice(0, -setup.plan.command.length), ...notice, cause]
  const pipes = []
  try {
    for (const log of ['stdout', 'stderr'] as const)
      pipes.push(openLogPipe((chunk) => print(log, chunk), setup.ids?.uid))
    // A wrapped program reports on a third descriptor that it has got through.
    pipes.push(openLogPipe(() => undefined, setup.ids?.uid))
    const traits = { mark: newMark(), ...setup.traits }
    const fds = pipes.map(({ writeFd }) => writeFd)
    const { pid, exit } = await startProcess({ ...program, command }, fds, traits.mark)
    const processes = new TaskProcesses(traits, { pid, start: identify(pid)?.start ?? '' })
    await Promise.race([exit, delay(PATIENCE_MS, undefined, { ref: false })])
    await processes.kill()
  } catch (error) {
    console.error(`cannot note in a script's log why it was killed: ${errorMessage(error)}`)
  } finally {
    for (const pipe of pipes) pipe.close()
  }
}

function causeOf({ result, reason = '' }: Verdict): KillCause | undefined {
  if (result === 'cancelled') return 'cancel'
  return (['time', 'memory'] as const).find((limit) => result === 'failed' && reason.startsWith(`${limit} limit`))
}
