/**
 * One attempt from its launch to its outcome: stage, spawn, wait, end every process, collect.
 * The first verdict stands, be it the task's own exit, one of its limits or a stop from outside.
 */

import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import { mountedHomeOf } from '../../../protocols/mount-rules.ts'
import type { Outcome, TaskUsage } from '../../../protocols/outcome.ts'
import { treesOf } from '../../../protocols/software-rules.ts'
import { formatDuration } from '../../../protocols/units.ts'
import type { Launch } from '../../../protocols/worker.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { restoredPaths, withCheckpointRestored, withoutPaths } from '../checkpoints/restore.ts'
import type { OpenLogPipe } from '../processes/log-pipes.ts'
import type { Exit, Program } from '../processes/program.ts'
import type { StartProcess } from '../processes/start-process.ts'
import { TaskProcesses } from '../processes/task-processes.ts'
import { UsageMeter } from '../processes/usage-meter.ts'
import { isWarnedAtLimit } from '../scheduler-emulation.ts'
import { valuesToMask } from '../secret-mask.ts'
import { unpackTrees } from '../software/unpacked-trees.ts'
import { assertDatasets } from '../task-files/attachments.ts'
import { assertFreeSpace, blameFullDisk } from '../task-files/disk-space.ts'
import { type Staged, stageInputs } from '../task-files/inputs.ts'
import { LogGuard } from '../task-files/log-limit.ts'
import { withOutputs } from '../task-files/outputs.ts'
import { checkpointsFolder } from '../task-files/result-files.ts'
import { linkSharedInputs } from '../task-files/shared-inputs.ts'
import type { SharedLink } from '../task-files/tmp-link.ts'
import { limitReached, sliceEnded, type Verdict, verdictOnError } from '../verdict.ts'
import { type Attempt, type Logs, type Stop, withLogs } from './attempt.ts'
import { GracefulStop } from './graceful-stop.ts'
import { KeptTaskSetup } from './kept-task-setup.ts'
import { writeKillNotice } from './kill-notice.ts'
import { type AttemptFolder, attemptFolder } from './layout.ts'
import { planLocally } from './local-plan.ts'
import { checkProgram } from './program-check.ts'
import type { SandboxPool } from './sandbox-pool.ts'
import type { Spool } from './spool.ts'
import { startStopwatch } from './stopwatch.ts'
import { TaskLog } from './task-log.ts'
import { TaskSetup } from './task-setup.ts'
import { startTask, type Watchers } from './task-start.ts'

/** What all attempts of a worker share. */
export interface WorkerContext {
  site: SiteFolder
  openLogPipe: OpenLogPipe
  spool: Spool
  startProcess: StartProcess
  /** Without it, every task has a sandbox of its own. */
  sandboxes?: SandboxPool
  sharedLink?: SharedLink
  /** `startProcess` cannot tell what a process has used, so every task needs a reaper. */
  lacksCounts?: boolean
}

type Setup = TaskSetup | KeptTaskSetup

export class LaunchedAttempt implements Attempt {
  readonly folder: AttemptFolder
  readonly logs: Logs
  readonly outcome: Promise<Outcome>
  readonly #launch: Launch
  readonly #context: WorkerContext
  readonly #onStarted: () => void
  readonly #onCheckpoint: (checkpoint: Checkpoint) => void
  /** Aborts once the attempt is stopped from outside. Its outputs then no longer wait for space on a full disk. */
  readonly #unwanted = new AbortController()
  #logGuard: LogGuard | undefined
  #verdict: Verdict | undefined
  #stop: Stop = {}
  #graceful: GracefulStop | undefined
  #onVerdict: (() => void) | undefined
  #ranMs: number | undefined
  #usage: TaskUsage | undefined

  constructor(
    launch: Launch,
    context: WorkerContext,
    onStarted: () => void,
    onCheckpoint: (checkpoint: Checkpoint) => void = () => {},
  ) {
    this.#launch = withCheckpointRestored(launch)
    this.#onCheckpoint = onCheckpoint
    this.#context = context
    this.#onStarted = onStarted
    this.folder = attemptFolder(context.site, launch.attempt)
    const masked = valuesToMask(launch)
    this.logs = { stdout: new TaskLog(this.folder.stdout, masked), stderr: new TaskLog(this.folder.stderr, masked) }
    this.outcome = this.#run()
      .catch((error): Outcome => ({ ...verdictOnError(error), ranMs: this.#ranMs }))
      .then((outcome) => withLogs(outcome, this.logs, { isRunaway: isOutOfDisk(outcome) || !!this.#logGuard?.verdict }))
  }

  stop(verdict: Verdict, how: Stop = {}): void {
    if (!this.#verdict) this.#stop = how
    // A limit that is broken during the grace ends that too.
    if (!how.withGrace) this.#graceful?.abandon()
    this.#verdict ??= verdict
    if (verdict.result !== 'succeeded' && verdict.exitCode === undefined) {
      this.#unwanted.abort()
      for (const log of Object.values(this.logs)) log.stopWaiting()
    }
    this.#onVerdict?.()
  }

  async #run(): Promise<Outcome> {
    assertFreeSpace(this.#context.site.work, this.#launch)
    await this.#context.spool.make(this.folder)
    const { site, sandboxes, sharedLink, lacksCounts } = this.#context
    const { blobs, software } = site
    const trees = treesOf(this.#launch)
    if (trees.length > 0) await this.#unlessStopped(unpackTrees(trees, { blobs, folder: software }))
    if (this.#verdict) return this.#verdict
    // A script's sandbox must start once more if the script is killed.
    const lease = this.#launch.batchScript ? undefined : await sandboxes?.lease(this.#launch, this.folder)
    const setup = lease
      ? new KeptTaskSetup(lease, this.folder)
      : new TaskSetup(await planLocally(this.#launch, this.folder, software, sharedLink), this.folder, { lacksCounts })
    const { plan } = setup
    this.#logGuard = new LogGuard(this.folder.root, plan.limits.logBytes)
    try {
      setup.create(this.#launch.attempt, this.logs)
      const stopped = (): boolean => this.#verdict !== undefined
      if (plan.files.attached.length > 0) {
        await assertDatasets(this.#launch)
        await linkSharedInputs(plan.files.linked, { blobs, to: this.folder.sharedInputs })
      }
      const { copied, projects } = plan.files
      const staged = await stageInputs(copied, { blobs, to: plan.workspace.task, stopped, projects })
      if (this.#verdict) return this.#verdict
      checkProgram(this.#launch, plan)
      const program = await setup.complete(staged)
      if (this.#verdict) return this.#verdict

      await this.#execute(program, setup, staged)
      if (setup instanceof TaskSetup && this.#launch.batchScript) {
        const print: Watchers['print'] = (name, chunk) => this.#print(this.logs[name], chunk)
        await writeKillNotice(this.#launch, this.#verdict, { program, setup }, { ...this.#context, print })
      }
      if (!lease) sandboxes?.noteOwnSandbox(this.#launch, plan, { ranMs: this.#ranMs, ...this.#usage })
      return await this.#collect(setup, staged)
    } finally {
      await setup.remove()
    }
  }

  /** The work goes on after a stop, as other attempts may be waiting for it too. */
  #unlessStopped(work: Promise<void>): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#onVerdict = resolve
      if (this.#verdict) resolve()
      work.then(resolve, reject)
    })
  }

  #print(log: TaskLog, chunk: Buffer): Promise<void> | undefined {
    const verdict = this.#logGuard?.count(chunk.length)
    if (!verdict) return log.append(chunk)
    this.stop(verdict)
    // The output that broke the limit may have been read only after the task had exited.
    if (this.#verdict?.result === 'succeeded') this.#verdict = verdict
    return undefined
  }

  async #execute(program: Program, setup: Setup, staged: Staged): Promise<void> {
    const watchers: Watchers = {
      print: (name, chunk) => this.#print(this.logs[name], chunk),
      onBroken: (verdict) => this.stop(verdict),
    }
    const running =
      setup instanceof KeptTaskSetup
        ? setup.start(program, watchers)
        : await startTask(program, setup, { ...this.#context, ...watchers, folder: this.folder })
    const { bornMs, exit } = running

    // From here on nothing may throw before the processes are gone.
    const { timeSeconds = Infinity } = setup.plan.limits
    const stopwatch = startStopwatch(bornMs, timeSeconds * 1000, () => {
      const limit = formatDuration(timeSeconds)
      const verdict = this.#launch.checkpoint?.isSlice ? sliceEnded(limit) : limitReached('time', limit)
      this.stop(verdict, { withGrace: isWarnedAtLimit(this.#launch) })
    })
    this.#onStarted()
    const processes = await running.processes
    const meter = new UsageMeter(processes)
    // Such a task is never put in a kept sandbox, and so has its processes to itself.
    if (this.#launch.graceMs !== undefined && processes instanceof TaskProcesses) {
      const { keeper, ...source } = setup.outputSource(this.#unwanted.signal)
      this.#graceful = new GracefulStop(this.#launch, {
        ...{ processes, exit, onCheckpoint: this.#onCheckpoint },
        ranMs: () => this.#ranMs ?? stopwatch.readMs(),
        source: { ...source, staged, isTasks: keeper.isTasks },
        folder: checkpointsFolder(this.folder),
      })
    }
    let ownVerdict: Verdict | undefined
    let counted: Exit['counted']
    await new Promise<void>((resolve) => {
      this.#onVerdict = resolve
      if (this.#verdict) resolve()
      void exit.then((ended) => {
        ownVerdict = verdictOnExit(ended)
        counted = ended.counted
        this.stop(ownVerdict, { withGrace: true })
      })
    })
    try {
      if (this.#stop.withGrace && !ownVerdict) await this.#graceful?.warnAndEnd()
      this.#graceful?.abandon()
      this.#ranMs = stopwatch.stop()
      await (ownVerdict ? processes.endLeftovers() : processes.end())
      counted = (await running.lastCounts?.()) ?? counted
    } finally {
      running.closeLogs()
    }
    this.#usage = meter.stop(counted)
    // If the task was stopped, its exit code tells only how it reacted, and the verdict stands.
    if (!ownVerdict || this.#verdict !== ownVerdict) return
    const cause = await setup.trueCause(ownVerdict, this.logs.stderr)
    const isOwn = cause.result === ownVerdict.result && cause.exitCode === ownVerdict.exitCode && !this.#launch.workdir
    const checked = isOwn ? blameFullDisk(cause, this.folder.root, this.logs.stderr.lastWords()) : cause
    this.#verdict = this.#logGuard?.verdict ?? checked
  }

  async #collect(setup: Setup, staged: Staged): Promise<Outcome> {
    const stopped: Outcome = { result: 'fault', ...this.#verdict, ranMs: this.#ranMs, usage: this.#usage }
    const ended = (await this.#graceful?.finish(stopped)) ?? stopped
    if (this.#launch.workdir || ended.result === 'fault' || this.#stop.isMove) return ended
    return withOutputs(ended, {
      ...setup.outputSource(this.#unwanted.signal),
      patterns: this.#launch.outputs,
      linkTargets: this.#launch.linkTargets,
      mounts: this.#launch.mounts,
      home: mountedHomeOf(this.#launch),
      staged: withoutPaths(staged, restoredPaths(this.#launch)),
    })
  }
}

function verdictOnExit({ code, signal }: Exit): Verdict {
  if (code === 0) return { result: 'succeeded', exitCode: 0 }
  const reason = code === null ? `signal ${signal}` : `exit code ${code}`
  return { result: 'failed', reason, exitCode: code ?? undefined }
}

function isOutOfDisk({ result, reason = '', noRoom }: Outcome): boolean {
  return noRoom === true || (result === 'failed' && reason.startsWith('disk limit'))
}
