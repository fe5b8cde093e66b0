/**
 * One attempt in a batch system, from its launch until its job is gone.
 *
 * The task runs only if its wrapper makes the folder `claim`. So a job may be submitted twice when the first submit is
 * in doubt, and the node takes an attempt back, whatever the system makes of a cancel, by making that folder first.
 * A started attempt ends only when the system answers and no longer runs its job, or the task is seen to succeed.
 */

import { mkdir, readFile, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { Logger } from 'pino'
import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import { formatSize } from '../../../protocols/units.ts'
import { errorCode } from '../../base/errors.ts'
import { removeTree, removeUntrusted } from '../../execution/task-files/remove-tree.ts'
import { limitReached, type Verdict, verdictOnError } from '../../execution/verdict.ts'
import { CommandError } from './commands.ts'
import { GracefulJob } from './graceful-job.ts'
import { type Markers, quoteEnd, ranMs, readMarkers, verdictOnEnding, verdictOnStatus } from './job-ending.ts'
import { type JobFolder, MARKER_FILES } from './job-folder.ts'
import { collect } from './job-results.ts'
import type { Journal } from './preparation.ts'
import type { Ending, ListedJob } from './queue.ts'
import type { QueuePoller } from './queue-poller.ts'
import type { Submitter } from './submitter.ts'

/** After a job has left the queue, the shared disk and accounting get this many slow polls to show why. */
const GRACE_POLLS = 6
/** A job is checked each time that it has been listed as suspect this many times in a row. */
const SUSPECT_POLLS = 12
/** A system counts a job's time from somewhat before its wrapper starts. */
const LAUNCH_MS = 5_000

interface RunnerComponents {
  poller: QueuePoller
  submitterFor(prefix: string[]): Submitter
  log: Logger
  signal: AbortSignal
  /** The attempt has started, or has its outcome. */
  onChange(): void
  onCheckpoint(checkpoint: Checkpoint): void
  /** The batch system has a job of this id for it. After a restart this is called again. */
  onQueued(id: string, journal: Journal): void
}

export class BatchAttempt {
  readonly folder: JobFolder
  started = false
  outcome: Outcome | undefined
  /** Why its submit has to wait, if it does. */
  submitDelay: string | undefined
  readonly #cancelled = new AbortController()
  readonly #runner: RunnerComponents
  #journal: Journal | undefined
  #graceful: GracefulJob | undefined
  /** Resolves when the attempt has its outcome and its job is gone, or the runner stops. */
  #finished: Promise<void> = Promise.resolve()
  #verdict: Verdict | undefined
  /** Set once the node has asked to stop it: the result that it then ends with. */
  #stopAs: 'released' | 'cancelled' | undefined
  /** Whether the node made the claim, once it has tried. */
  #claim: Promise<boolean> | undefined
  #ids: string[] = []
  readonly #reportedIds = new Set<string>()
  #wasQueued = false
  #suspectPolls = 0
  /** The polls that have missed its job, and when the last one was counted. */
  #missed: { polls: number; atMs: number } | undefined
  /** When a listing last showed its job to be running. */
  #seenRunningAtMs: number | undefined

  constructor(folder: JobFolder, runner: RunnerComponents) {
    this.folder = folder
    this.#runner = runner
  }

  get jobName(): string | undefined {
    return this.#journal?.job.name
  }

  get checkpoint(): Checkpoint | undefined {
    return this.#graceful?.checkpoint
  }

  begin(prepare: (stopped: () => boolean) => Promise<Journal | undefined>): void {
    this.#runInBackground(async () => {
      try {
        this.#journal = await prepare(() => this.#stopAs !== undefined || this.#runner.signal.aborted)
      } catch (error) {
        return this.#end(verdictOnError(error))
      }
      if (!this.#journal) return this.#end({ result: this.#stopAs ?? 'released' })
      if (this.#stopAs) await this.#carryOutStop()
      else if (!this.#runner.poller.trouble) await this.#submit(this.#journal)
      await this.#follow(this.#journal)
    })
  }

  /** Follows a job that an earlier node may have submitted. */
  resume(journal: Journal): void {
    this.#journal = journal
    this.#runInBackground(async () => {
      const stored: Outcome | undefined = await readFile(this.folder.verdict, 'utf8')
        .then(JSON.parse)
        .catch(() => {})
      if (stored?.ranMs !== undefined && journal.checkpoint)
        this.#graceful = new GracefulJob(this.folder, journal, this.#runner.signal, () => {})
      if (stored) await this.#end(stored)
      await this.#follow(journal)
    })
  }

  /** `released` has an effect only before the task starts. */
  stop(result: 'released' | 'cancelled'): void {
    if (this.#stopAs !== 'cancelled') this.#stopAs = result
    if (result === 'cancelled') this.#cancelled.abort()
    if (!this.#verdict) this.#runner.poller.noteActivity()
    this.#carryOutStop().catch((error) => this.#warn(error))
  }

  /** Resolves when nothing is left of the attempt, or the runner stops. */
  async forget(): Promise<void> {
    const { root, shared, start, forgotten } = this.folder
    this.#graceful?.abandon()
    this.stop('cancelled')
    await writeFile(forgotten, '').catch(() => {})
    await this.#finished
    if (this.#runner.signal.aborted) return
    try {
      // The claim goes with the folder, and a wrapper that comes late must then find nothing to start.
      await rm(start, { force: true })
      await removeUntrusted(shared)
    } catch (error) {
      this.#warn(error)
    }
    await removeTree(root).catch((error) => this.#warn(error))
  }

  #runInBackground(work: () => Promise<void>): void {
    this.#finished = work().catch((error) => this.#warn(error))
  }

  async #follow(journal: Journal): Promise<void> {
    const submitter = this.#submitter(journal)
    for (;;) {
      const hadStarted = this.started
      const jobs = await submitter.find(journal.job.name, await this.#runner.poller.next())
      for (const { id } of jobs ?? []) this.#reportJobId(id, journal)
      const live = jobs?.filter(({ state }) => state !== 'ended')
      if (live) this.#ids = live.map(({ id }) => id)
      // The shared disk may be away for a while.
      if (!this.#verdict) await this.#review(journal, jobs, hadStarted).catch((error) => this.#warn(error))
      if (this.#verdict && live?.length === 0) return
      if (live && (this.#verdict || this.#mustCancel())) void submitter.cancel(this.#ids)
    }
  }

  /** `hadStarted` was read before the listing was made. So if it is true and the job waits, the system has requeued it. */
  async #review(journal: Journal, jobs: ListedJob[] | undefined, hadStarted: boolean): Promise<void> {
    const markers = await readMarkers(this.folder)
    if (markers.isClaimed && !(await this.#claim)) this.#start()
    await this.#carryOutStop()
    if (this.#verdict) return
    if (!jobs) {
      const succeeded = markers.status === 0 && !markers.terminated && !markers.overtime && !markers.overfull
      return succeeded ? this.#end(await verdictOnStatus(0, journal, this.folder)) : undefined
    }
    this.#wasQueued ||= jobs.length > 0
    const isAlive = ({ state }: ListedJob): boolean =>
      state === 'running' || (!hadStarted && (state === 'waiting' || state === 'deferred'))
    if (jobs.some(({ state }) => state === 'running')) this.#seenRunningAtMs = Date.now()
    if (jobs.some(isAlive)) await this.#reviewLive(journal, jobs)
    else if (this.started) await this.#endStarted(journal, jobs, markers)
    else if (this.#wasQueued) await this.#endUnstarted(journal, await this.#endingOf(journal, jobs))
    else await this.#submit(journal)
  }

  async #reviewLive(journal: Journal, jobs: ListedJob[]): Promise<void> {
    this.#missed = undefined
    this.#suspectPolls = jobs.some(({ suspect }) => suspect) ? this.#suspectPolls + 1 : 0
    if (this.#suspectPolls < SUSPECT_POLLS) return
    this.#suspectPolls = 0
    const ending = await this.#submitter(journal).throttled(async (queue) => queue.recheck?.(journal.job))
    if (ending) await this.#endUnstarted(journal, ending)
  }

  async #submit(journal: Journal): Promise<void> {
    const submitter = this.#submitter(journal)
    try {
      const id = await submitter.throttled(async (queue) => (this.#stopAs ? undefined : queue.submit(journal.job)))
      this.submitDelay = undefined
      if (id === undefined) return
      this.#runner.poller.noteActivity()
      this.#wasQueued = true
      this.#ids = id ? [id] : []
      if (id) this.#reportJobId(id, journal)
    } catch (error) {
      if (!(error instanceof CommandError)) throw error
      this.submitDelay = error.isTransient ? error.message : undefined
      if (error.isTransient || !(await this.#takeClaim())) return
      const refusal = `${submitter.queue.title} refused the job: ${error.message}`
      if (journal.hasOwnOptions) await this.#end({ result: 'failed', reason: `cannot start: ${refusal}` })
      else await this.#end({ result: 'fault', reason: refusal })
    }
  }

  /** The job will not run, and its task has not been seen to start. */
  async #endUnstarted(journal: Journal, ending: Ending | undefined): Promise<void> {
    const { title } = this.#submitter(journal).queue
    const unseen = `ended the job before its task started; compute hosts must be able to write to ${this.folder.shared}`
    const detail = ending?.cause === 'system' ? ending.detail : `${unseen}${await quoteEnd(this.folder.wrapperLog)}`
    if (await this.#takeClaim()) await this.#end({ result: 'fault', reason: `${title} ${detail}` })
  }

  async #endStarted(journal: Journal, jobs: ListedJob[], markers: Markers): Promise<void> {
    const { status, terminated, overtime, overfull } = markers
    const { title, terminates } = this.#submitter(journal).queue
    if (this.#stopAs === 'cancelled') return this.#end({ result: 'cancelled' })
    if (overfull && journal.disk) return this.#end(limitReached('disk', formatSize(journal.disk.bytes)))
    const isOwnEnd = status !== undefined && (!terminated || terminates === 'nobody')
    const { polls = 0, atMs = -Infinity } = this.#missed ?? {}
    // Accounting is costly to ask, so quick polls do not count.
    if (!isOwnEnd && performance.now() - atMs < this.#runner.poller.slowestMs) return
    this.#missed = { polls: polls + 1, atMs: performance.now() }
    const ending = overtime ? TIME : isOwnEnd ? listedEnding(jobs) : await this.#endingOf(journal, jobs)
    if (ending && ending.cause !== 'exit') return this.#end(verdictOnEnding(ending, journal, title))
    if (status !== undefined && (isOwnEnd || ending))
      return this.#end(await verdictOnStatus(status, journal, this.folder))
    if (polls < GRACE_POLLS) return

    if (jobs.length === 0 && (await this.#wasSeenNearItsLimit(journal)))
      return this.#end(verdictOnEnding(TIME, journal, title))
    const detail = jobs.some(({ state }) => state !== 'ended')
      ? 'stopped the task, and put its job back in the queue'
      : `no longer has the job, which left no word of its end${await quoteEnd(this.folder.wrapperLog)}`
    await this.#end({ result: 'fault', reason: `${title} ${detail}` })
  }

  /** Grid Engine kills a job at its time limit with no warning, and only its accounting would say so. */
  async #wasSeenNearItsLimit({ job }: Journal): Promise<boolean> {
    if (job.timeSeconds === undefined || this.#seenRunningAtMs === undefined) return false
    const ranWhenSeenMs = (await ranMs(this.folder)) - (Date.now() - this.#seenRunningAtMs)
    return ranWhenSeenMs + 2 * this.#runner.poller.periodMs + LAUNCH_MS >= job.timeSeconds * 1000
  }

  async #endingOf(journal: Journal, jobs: ListedJob[]): Promise<Ending | undefined> {
    const inquire = (): Promise<Ending | undefined> =>
      this.#submitter(journal).throttled(async (queue) => queue.inquire?.(journal.job).catch(() => undefined))
    return listedEnding(jobs) ?? inquire()
  }

  async #carryOutStop(): Promise<void> {
    if (!this.#stopAs || !this.#journal || this.#verdict) return
    const isTakenBack = !this.started && (await this.#takeClaim())
    if (isTakenBack || this.#mustCancel()) void this.#submitter(this.#journal).cancel(this.#ids)
    if (isTakenBack) await this.#end({ result: this.#stopAs })
  }

  #mustCancel(): boolean {
    return this.#stopAs === 'cancelled' && !this.#graceful?.stopsByItself()
  }

  /** True if the node got the claim, so that the task can never start. False if the task has started. */
  async #takeClaim(): Promise<boolean> {
    this.#claim ??= mkdir(join(this.folder.shared, MARKER_FILES.claim)).then(
      () => true,
      (error) => {
        if (errorCode(error) === 'EEXIST') return false
        if (errorCode(error) === 'ENOENT') return true
        this.#claim = undefined
        throw error
      },
    )
    const isTaken = await this.#claim
    if (!isTaken) this.#start()
    return isTaken
  }

  #start(): void {
    if (this.started || this.#verdict) return
    this.started = true
    const { signal, onCheckpoint } = this.#runner
    if (this.#journal?.graceMs !== undefined)
      this.#graceful = new GracefulJob(this.folder, this.#journal, signal, onCheckpoint)
    this.#runner.poller.noteActivity()
    this.#runner.onChange()
  }

  /** Only the first verdict counts. It is stored, as a batch system soon forgets why a job ended. */
  async #end(verdict: Verdict & Pick<Outcome, 'ranMs'>): Promise<void> {
    if (this.#verdict || this.#runner.signal.aborted) return
    this.#verdict = verdict
    this.#runner.poller.noteActivity()
    this.submitDelay = undefined
    let outcome: Outcome = { ranMs: this.started ? await ranMs(this.folder) : undefined, ...verdict }
    if (this.#journal) {
      await writeFile(this.folder.verdict, JSON.stringify(outcome)).catch((error) => this.#warn(error))
      const signal = AbortSignal.any([this.#runner.signal, this.#cancelled.signal])
      if (outcome.ranMs !== undefined) outcome = await collect(outcome, this.#journal, this.folder, signal)
      outcome = (await this.#graceful?.finish(outcome)) ?? outcome
    }
    this.outcome = { ...outcome, reason: outcome.reason?.slice(0, LIMITS.reasonLength) }
    this.#runner.onChange()
  }

  #reportJobId(id: string, journal: Journal): void {
    if (this.#reportedIds.has(id) || this.#runner.signal.aborted) return
    this.#reportedIds.add(id)
    this.#runner.onQueued(id, journal)
  }

  #submitter({ submitPrefix }: Journal): Submitter {
    return this.#runner.submitterFor(submitPrefix)
  }

  #warn(err: unknown): void {
    if (!this.#runner.signal.aborted)
      this.#runner.log.warn({ err, folder: this.folder.shared }, 'trouble with a batch job')
  }
}

const TIME = { cause: 'time' } as const

/** Of two jobs with one name, the one that lost the claim has simply exited. */
function listedEnding(jobs: ListedJob[]): Ending | undefined {
  const endings = jobs.flatMap(({ ending }) => ending ?? [])
  return endings.find(({ cause }) => cause !== 'exit') ?? endings[0]
}
