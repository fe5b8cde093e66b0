/**
 * Checks the promises from outside the core: by what workers really ran, what really reached each disk,
 * and what each site really heard. It throws at the first that is broken.
 */

import type { OutputFile } from '../../../protocols/files.ts'
import { type AttemptId, type JobId, jobOf, type Sha256 } from '../../../protocols/ids.ts'
import { blobsOf, type Outcome } from '../../../protocols/outcome.ts'
import { PeerMessage } from '../../../protocols/peer.ts'
import type { State } from '../../../protocols/rpc.ts'
import type { Launch } from '../../../protocols/worker.ts'
import type { Core } from '../../../src/core.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import type { Action, Write } from '../../../src/model/effects.ts'
import { hasEnded, type JobProgress, jobState, type TaskRecord } from '../../../src/model/records/home.ts'
import { RULES } from '../../../src/model/rules.ts'
import type { SimulatedSite } from '../site.ts'
import type { SimulatedWorker } from '../worker.ts'
import type { Observer } from '../world.ts'
import { CheckpointChecker } from './checkpoint-promises.ts'
import { insist } from './insist.ts'
import { Silences } from './silence.ts'
import { neededBy, numberOf, numberOfLaunch } from './workflow-workload.ts'
import { mayRunAt, type PlannedJob } from './workload.ts'

export const PROMISE = {
  neverLost: 'an accepted job is never lost',
  oneResult: 'each task has one result',
  noRerun: 'a task runs again only after its own failure, the loss of its runner, or long silence',
  outputsAtHome: 'success means that the outputs are at home',
  limits: "work stays within each site's and each job's limits",
  inOrder: 'a task starts only after all that it needs, and with their files',
  contained: 'a failure stops only what depends on it',
  ends: 'once the faults stop, every job ends and leaves nothing behind',
} as const

interface Run {
  job: PlannedJob
  site: SimulatedSite
  worker: SimulatedWorker
  launch: Launch
  assignedMs: number
  outcome?: Outcome
}

interface TaskHistory {
  runs: Run[]
  /** When its user last retried it. What was assigned before then is over and done with. */
  reopenedMs: number
  state: State
  /** Once it has succeeded. */
  outputs?: OutputFile[]
  /** Attempts that were rightly given up with their instance, whether or not they had started. */
  writtenOff: Set<AttemptId>
}

export class Checker implements Observer {
  readonly silences = new Silences()
  readonly checkpoints = new CheckpointChecker()
  readonly planned = new Map<JobId, PlannedJob>()
  /** Jobs that were on disk, and so were accepted, and that their user has not deleted. */
  readonly accepted = new Set<PlannedJob>()
  /** Jobs whose user has asked for a retry that may yet take effect. */
  readonly retrying = new Set<JobId>()
  readonly #tasks = new Map<string, TaskHistory>()
  readonly #running = new Map<string, Run>()
  /** How far each job has ever come, as in `job-3 ended`. */
  readonly #reached = new Set<string>()
  readonly #assignedMs = new Map<string, number>()

  runsOf(job: JobId, task: number): Run[] {
    return this.#historyOf(job, task).runs
  }

  /** The job with this id, or with a stage that has it. */
  plannedAs(id: JobId | undefined): PlannedJob | undefined {
    return id && this.planned.get(jobOf(id))
  }

  launchedJob({ env }: Launch): PlannedJob {
    return this.planned.get(env.PEERBATCH_JOB_ID as JobId) as PlannedJob
  }

  writeOff(id: JobId, task: number, attempt: AttemptId): void {
    this.#historyOfStored(id, task).writtenOff.add(attempt)
  }

  /** For a workflow that has ended by itself. */
  checkContained(job: PlannedJob): void {
    for (const number of job.tasks.keys()) {
      const isStopped = neededBy(job, number).some((need) => this.#historyOf(job.id, need.number).state !== 'succeeded')
      const { state } = this.#historyOf(job.id, number)
      const hasRun = state === 'succeeded' || state === 'failed'
      insist(isStopped !== hasRun, PROMISE.contained, `task ${number} of ${job.id} is ${state}`)
    }
  }

  onTurn(core: Core): void {
    core.assertInvariants()
  }

  onBoot(site: SimulatedSite): void {
    this.silences.resume(site)
  }

  onReceive(site: SimulatedSite, from: SimulatedSite): void {
    this.silences.heard(site, from)
  }

  onSend(from: SimulatedSite, to: SimulatedSite, message: PeerMessage): void {
    const { success } = PeerMessage.safeParse(message)
    insist(success, PROMISE.ends, `${from.member.name} sent an invalid ${message.type} message`)
    if (message.type !== 'assign') return
    this.checkpoints.onAssigned(this.plannedAs(message.job) as PlannedJob, to, message)
    const key = `${from.member.id} ${to.member.id} ${message.placement}`
    if (!this.#assignedMs.has(key)) this.#assignedMs.set(key, from.world.nowMs)
  }

  onAction(site: SimulatedSite, action: Action): void {
    insist(action.type !== 'warn', PROMISE.neverLost, `${site.member.name} believes that it lost records`)
  }

  onStart(site: SimulatedSite, launch: Launch, worker: SimulatedWorker): void {
    const job = this.launchedJob(launch)
    const task = numberOfLaunch(job, launch)
    const what = `task ${task} of ${job.id} started at ${site.member.name}`
    const placement = site.disk?.attempt(launch.attempt)?.placement
    const assignedMs = this.#assignedMs.get(`${job.home.member.id} ${site.member.id} ${placement}`) ?? site.world.nowMs
    const run: Run = { job, site, worker, launch, assignedMs }
    const history = this.#historyOf(job.id, task)

    // An order can be overtaken, on its way to the worker, by the one that takes it back.
    if (placement !== undefined) this.#checkRerun(run, history, what)
    history.runs.push(run)
    this.#running.set(launch.attempt, run)
    insist(worker.machine.remote || mayRunAt(job, site), PROMISE.limits, `${what}, where it may not run`)
    const missing = launch.inputs.some(({ sha256 }) => !site.files.has(sha256))
    insist(!missing, PROMISE.limits, `${what} without its inputs`)
    this.#checkOrder(run, task, what)
    this.#checkCapacity(site, worker, what)
  }

  onLoss(launch: Launch): void {
    const job = this.launchedJob(launch)
    this.#historyOf(job.id, numberOfLaunch(job, launch)).writtenOff.add(launch.attempt)
  }

  onEnd(site: SimulatedSite, launch: Launch, outcome: Outcome): void {
    const run = this.#running.get(launch.attempt) as Run
    const state = site.disk?.attempt(launch.attempt)?.state
    // A task that its host evicts has lost its runner.
    run.outcome = outcome.result === 'cancelled' && state && 'evicted' in state ? { result: 'fault' } : outcome
    this.#running.delete(launch.attempt)
  }

  onCommit(site: SimulatedSite, writes: Iterable<Write>): void {
    for (const { kind, record } of writes) {
      if (kind === 'task') this.checkpoints.onTask(this.plannedAs(record.job) as PlannedJob, record)
    }
    for (const { kind, record } of writes) {
      if (kind !== 'placement' || record.home !== site.member.id) continue
      const attempts = [...writes].flatMap((write) => (write.kind === 'attempt' ? [write.record] : []))
      const tasks = attempts.flatMap(({ home, placement, task }) =>
        home === record.home && placement === record.number ? [task] : [],
      )
      this.checkpoints.onAssigned(this.plannedAs(record.job) as PlannedJob, site, {
        job: record.job,
        placement: record.number,
        tasks,
      })
    }
    for (const { kind, record } of writes) {
      if (kind === 'job') this.accepted.add(this.planned.get(record.id) as PlannedJob)
      else if (kind === 'delete-job') this.accepted.delete(this.planned.get(record.id) as PlannedJob)
      else if (kind === 'progress') this.#onProgress(record)
      else if (kind === 'task') this.#checkTask(site, record)
      else if (kind === 'result') {
        const missing = blobsOf(record.outcome).some(({ sha256 }) => !site.files.has(sha256))
        insist(!missing, PROMISE.outputsAtHome, `task ${record.task} of ${record.job} has a result without its files`)
      }
    }
  }

  #onProgress(progress: JobProgress): void {
    const state = jobState(progress)
    const { running, succeeded, failed } = progress.counts
    const reached = hasEnded(state) ? ['started', 'ended', state === 'succeeded' ? state : 'failed'] : []
    for (const when of running + succeeded + failed > 0 ? ['started', ...reached] : reached) {
      this.#reached.add(`${progress.id} ${when}`)
    }
  }

  #checkOrder({ job, launch }: Run, task: number, what: string): void {
    for (const { job: other, when } of job.spec.after ?? []) {
      insist(this.#reached.has(`${other} ${when}`), PROMISE.inOrder, `${what} before ${other} had ${when}`)
    }
    const due = neededBy(job, task).flatMap(({ number, folder }) => {
      const { outputs } = this.#historyOf(job.id, number)
      insist(outputs, PROMISE.inOrder, `${what} before task ${number} had succeeded`)
      return outputs.map(({ path, sha256 }) => `${folder}/${path} ${sha256}`)
    })
    const given = launch.inputs.filter(({ path }) => path.includes('/')).map(({ path, sha256 }) => `${path} ${sha256}`)
    insist(given.sort().join() === due.sort().join(), PROMISE.inOrder, `${what} with the wrong files`)
  }

  #checkRerun(run: Run, { runs, reopenedMs, writtenOff }: TaskHistory, what: string): void {
    if (this.#wasGivenUp(run)) return
    const standing = runs.filter(({ launch }) => !writtenOff.has(launch.attempt))
    const earlier = standing.filter((other) => other.assignedMs >= reopenedMs && !this.#wasGivenUp(other))
    const unexcused = earlier.find(({ outcome }) => outcome?.result !== 'failed' && outcome?.result !== 'fault')
    const fate = unexcused?.outcome?.result ?? 'is still running'
    insist(!unexcused, PROMISE.noRerun, `${what}, though its run at ${unexcused?.site.member.name} ${fate}`)
    const failures = earlier.filter(({ outcome }) => outcome?.result === 'failed').length
    insist(failures <= run.job.spec.retries, PROMISE.noRerun, `${what} after ${failures} failures, past its retries`)
  }

  #wasGivenUp({ job, site, assignedMs }: Run): boolean {
    return job.spec.whenUnreachable === 'rerun' && this.silences.latestMs(job.home, site) >= assignedMs
  }

  #checkCapacity(site: SimulatedSite, worker: SimulatedWorker, what: string): void {
    const here = [...this.#running.values()].filter((run) => run.worker === worker)
    const cpus = (runs: Run[]): number => runs.reduce((sum, { job }) => sum + (job.spec.resources.cpus ?? 1), 0)
    const gpus = here.flatMap(({ launch }) => launch.gpuDevices)
    const lent = cpus(here.filter(({ job }) => job.home !== site))
    insist(cpus(here) <= worker.machine.cpus, PROMISE.limits, `${what} with no CPU free`)
    insist(lent <= (site.settings.lending.maxCpus ?? Infinity), PROMISE.limits, `${what} past what it lends`)
    insist(new Set(gpus).size === gpus.length, PROMISE.limits, `${what} on a GPU in use`)
  }

  #checkTask(home: SimulatedSite, record: TaskRecord): void {
    const history = this.#historyOfStored(record.job, record.task)
    const what = `task ${record.task} of ${record.job}`
    const before = history.state
    history.state = record.state
    if (before === record.state) return
    const mayReopen = before === 'failed' || (before === 'cancelled' && history.runs.length === 0)
    if (mayReopen && this.retrying.has(jobOf(record.job))) history.reopenedMs = home.world.nowMs
    else insist(!hasEnded(before), PROMISE.oneResult, `${what} went from ${before} to ${record.state}`)

    if (record.state === 'succeeded') {
      const results = home.disk?.results(record.job).filter(({ task }) => task === record.task)
      const kept = results?.[record.decidedBy ?? -1]?.outcome
      const run = history.runs.find(({ outcome }) => outcome?.result === 'succeeded' && sameFiles(outcome, kept))
      insist(run, PROMISE.outputsAtHome, `${what} succeeded, but no run made what its home has`)
      history.outputs = kept?.outputs ?? []
    } else if (record.state === 'failed') this.#checkFailure(history, record, what)
  }

  #checkFailure({ runs, writtenOff }: TaskHistory, record: TaskRecord, what: string): void {
    const { retries } = (this.plannedAs(record.job) as PlannedJob).spec
    const failures = runs.filter(({ outcome }) => outcome?.result === 'failed').length
    const lost = runs.filter((run) => run.outcome?.result === 'fault' || this.#wasGivenUp(run))
    const faults = new Set([...writtenOff, ...lost.map(({ launch }) => launch.attempt)]).size
    const slices = runs.filter(({ outcome }) => outcome?.stopped === 'slice').length
    const isStuck = record.reason?.startsWith('no progress') && slices >= RULES.slicesWithoutProgress
    const deserved = isStuck || failures > retries || faults >= RULES.faultsPerTask
    insist(
      deserved,
      PROMISE.oneResult,
      `${what} failed (${record.reason}) after ${failures} failures, ${faults} faults`,
    )
  }

  /** A workflow's task is stored under its stage's id, and numbered within that stage. */
  #historyOfStored(id: JobId, task: number): TaskHistory {
    return this.#historyOf(jobOf(id), numberOf(this.plannedAs(id) as PlannedJob, id, task))
  }

  #historyOf(job: JobId, task: number): TaskHistory {
    const blank = (): TaskHistory => ({ runs: [], reopenedMs: 0, state: 'pending', writtenOff: new Set() })
    return getOrAdd(this.#tasks, `${job} ${task}`, blank)
  }
}

function sameFiles(made: Outcome, kept: Outcome | undefined): boolean {
  const hashes = (outcome: Outcome): Sha256[] => blobsOf(outcome).map((blob) => blob.sha256)
  return kept?.result === 'succeeded' && hashes(made).join() === hashes(kept).join()
}
