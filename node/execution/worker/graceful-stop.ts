/** For a task that counts on a warning: takes its checkpoints while it runs, and gives it time to save when it is stopped. */
import { constants } from 'node:os'
import { setTimeout as delay } from 'node:timers/promises'
import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { Checkpointer, isCrash, type WarnedEnd, type Warning } from '../checkpoints/checkpointer.ts'
import type { CheckpointSource } from '../checkpoints/copy.ts'
import { survey } from '../checkpoints/survey.ts'
import { inodesOpenForWriting } from '../processes/open-files.ts'
import type { Exit } from '../processes/program.ts'
import type { TaskProcesses } from '../processes/task-processes.ts'
import { warningSignalOf } from '../scheduler-emulation.ts'

const POLL_MS = 50

interface StartedTask {
  processes: TaskProcesses
  exit: Promise<Exit>
  ranMs(): number
  source: Omit<CheckpointSource, 'paths'>
  /** Where its checkpoints are kept. */
  folder: string
  onCheckpoint(checkpoint: Checkpoint): void
}

export class GracefulStop {
  readonly #launch: Launch
  readonly #task: StartedTask
  readonly #checkpointer: Checkpointer | undefined
  #warning: Warning | undefined
  #end: WarnedEnd | undefined
  #exit: Exit | undefined
  #isKilled = false

  constructor(launch: Launch, task: StartedTask) {
    const { processes, source, folder } = task
    this.#launch = launch
    this.#task = task
    void task.exit.then((exit) => {
      this.#exit = exit
    })
    const running = {
      openFiles: async () => inodesOpenForWriting(await processes.pids()),
      warning: async () => this.#warning,
      // A shell may die of the warning while the program that it started is still saving.
      isRunning: () => !this.#isKilled && !isCrash(this.#exitCode) && (this.#warning !== undefined || !this.#exit),
      ranMs: async () => task.ranMs(),
    }
    const { checkpoint } = launch
    this.#checkpointer =
      checkpoint && new Checkpointer({ ...source, ...checkpoint }, folder, running, task.onCheckpoint)
    this.#checkpointer?.watch()
  }

  /** Resolves once its processes are gone. */
  async warnAndEnd(): Promise<void> {
    const { processes } = this.#task
    const signal = warningSignalOf(this.#launch)
    await this.#checkpointer?.hurry()
    await processes.signal('SIGSTOP')
    if (!this.#exit) this.#warning = await this.#noteWarning().catch(() => undefined)
    await processes.signal(signal)
    await processes.signal('SIGCONT')
    let wasKilled = true
    const untilMs = performance.now() + (this.#launch.graceMs ?? 0)
    for (; wasKilled && !this.#isKilled && performance.now() < untilMs; await delay(POLL_MS))
      wasKilled = (await processes.pids()).length > 0
    if (wasKilled) {
      this.abandon()
      await (signal === 'SIGTERM' ? processes.kill() : processes.end())
    }
    this.#end = { wasKilled, exitCode: undefined }
  }

  /** Call before the task is ended with no warning. */
  abandon(): void {
    this.#isKilled = true
  }

  /** Adds the last checkpoint, once its processes are gone. */
  async finish(outcome: Outcome): Promise<Outcome> {
    await this.#checkpointer?.stop()
    const end = this.#end && { ...this.#end, exitCode: this.#exitCode }
    return this.#checkpointer?.finish(outcome, end) ?? outcome
  }

  /** As a shell gives it, and so the same in a sandbox and outside one. */
  get #exitCode(): number | undefined {
    const { code, signal } = this.#exit ?? {}
    return code ?? (signal ? 128 + constants.signals[signal as NodeJS.Signals] : undefined)
  }

  async #noteWarning(): Promise<Warning | undefined> {
    const { processes, source } = this.#task
    const { checkpoint } = this.#launch
    if (!checkpoint) return undefined
    const atMs = Date.now()
    const open = await inodesOpenForWriting(await processes.pids())
    const { files } = await survey(source.from, checkpoint.paths)
    return { atMs, open, files: new Map(Array.from(files.values(), (version) => [version.ino, version])) }
  }
}
