/**
 * Joins a site's runners to the core. An attempt's files are pinned from when they are taken in until its end is
 * committed, or it is forgotten. The runner keeps its own copies until then, so letting go never loses one.
 */
import { type AttemptId, WorkerId } from '../../protocols/ids.ts'
import type { IsolationTerms } from '../../protocols/isolation.ts'
import type { Outcome } from '../../protocols/outcome.ts'
import { type RunnerConfig, runnerName } from '../../protocols/runners.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import type { Machine, ToWorker } from '../../protocols/worker.ts'
import type { PilotId, PilotPlan } from '../../src/model/pilot-plan.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { withDefaultLimits, withIsolation } from '../execution/isolation/rules.ts'
import { batchTrouble } from '../execution/probe/report.ts'
import { BatchRunner } from '../runners/batch/batch-runner.ts'
import { surveyCluster } from '../runners/batch/capacity.ts'
import { refuseMissingRunners } from '../runners/batch/missing-runners.ts'
import type { Journal } from '../runners/batch/preparation.ts'
import { LocalRunner } from '../runners/local/local-runner.ts'
import { describeMachine } from '../runners/machine.ts'
import type { Runner, RunnerOptions } from '../runners/runner.ts'
import { pilotLaunch } from './pilots.ts'
import type { Site } from './site.ts'

/** What the runners have to offer, as far as it can be learnt now. */
export async function surveyRunners({ runners, labels }: SiteConfig, folder: SiteFolder): Promise<Machine[]> {
  const surveys = runners.map((runner) =>
    runner.kind === 'local' ? describeMachine(runner, labels, folder.work) : surveyCluster(runner, labels),
  )
  return (await Promise.all(surveys)).filter((machine) => machine !== undefined)
}

/** To the core a runner is a worker. It has one name across restarts: its memory is its folder, not its process. */
export function joinRunners(site: Site): Map<WorkerId, JoinedRunner> {
  refuseMissingRunners(site.folder, site.config.runners)
  const joined = site.config.runners.map((config) => new JoinedRunner(site, config))
  return new Map(joined.map((runner) => [runner.worker, runner]))
}

export class JoinedRunner {
  readonly worker: WorkerId
  readonly runner: Runner
  readonly #site: Site
  /** A batch runner has terms of its own. */
  readonly #terms: IsolationTerms | undefined
  readonly #pinning = new Set<AttemptId>()
  #machine: Machine | undefined

  constructor(site: Site, config: RunnerConfig) {
    const { folder, log, storage } = site
    const { labels, guests, isolation } = site.config
    const worker = WorkerId.parse(runnerName(config))
    this.worker = worker
    this.#site = site
    const options: Omit<RunnerOptions, 'onUp'> = {
      folder,
      log,
      adopt: (file, blob, attempt) => {
        this.#pinning.add(attempt)
        storage.pin(attempt, [blob.sha256])
        return storage.blobs.adopt(file, blob)
      },
      onDown: () => this.#onDown(),
      onStarted: (attempt) => site.driver.dispatch({ type: 'attempt-started', attempt }),
      onEnded: (attempt, outcome) => void this.#onEnded(attempt, outcome),
    }
    const onUp = (held: AttemptId[], machine: Machine): void => {
      this.#machine = machine
      site.driver.dispatch({ type: 'worker-up', worker, machine, held })
    }
    if (config.kind === 'local') {
      const { terms } = site.isolation
      const machine = { ...describeMachine(config, labels, folder.work), ownerOnly: terms.kind === undefined }
      this.#terms = withDefaultLimits(terms, machine)
      this.runner = new LocalRunner({ ...options, onUp: (held) => onUp(held, machine) })
    } else {
      const ownerOnly = guests.sites !== 'none' && batchTrouble(site.config, site.isolation) !== undefined
      this.runner = new BatchRunner({
        ...options,
        config,
        labels,
        terms: { guests, isolation, secrets: site.isolation.terms.hidden },
        onUp: (held, machine) => onUp(held, { ...machine, ownerOnly }),
        onQueued: (id, journal) => this.#audit(id, journal),
        onLoad: (load) => site.driver.dispatch({ type: 'worker-load', worker, load }),
        isRoomAwaited: () => site.driver.core.awaitsRoom,
      })
    }
  }

  order(orders: ToWorker[]): void {
    const terms = this.#terms
    this.runner.send(terms ? orders.map((order) => withIsolation(order, terms)) : orders)
    for (const order of orders) if (order.type === 'forget') this.#letGo(order.attempt)
  }

  startPilot(id: PilotId, plan: PilotPlan): void {
    this.#site.log.info({ pilot: id, runner: this.worker }, 'submitting a pilot')
    this.order([{ type: 'run', launch: pilotLaunch(this.#site, id, plan, this.#machine) }])
  }

  async #onEnded(attempt: AttemptId, outcome: Outcome): Promise<void> {
    if (outcome.noRoom) this.#site.storage.makeRoom()
    // After a failed commit the runner reports the attempt again.
    await this.#site.driver.commit({ type: 'attempt-ended', attempt, outcome }).catch(() => {})
    this.#letGo(attempt)
  }

  /** So that an administrator can get from a job in the batch system's records to its user. */
  #audit(batchJobId: string, { job, task }: Journal): void {
    if (!task) return
    const { storage, clock } = this.#site
    const { origin, jobId, index } = task
    const details = { runner: this.worker, batchJobId, batchJobName: job.name, jobId, task: index && Number(index) }
    const site = origin.isGuest ? origin.site : undefined
    const key = `${job.name} ${batchJobId}`
    storage.record([{ atMs: clock.nowMs(), site, user: origin.user, action: 'batch.submit', details, key }])
  }

  #onDown(): void {
    this.#site.driver.dispatch({ type: 'worker-down', worker: this.worker })
    this.#site.driver.flush()
    for (const attempt of this.#pinning) this.#letGo(attempt)
  }

  #letGo(attempt: AttemptId): void {
    if (this.#pinning.delete(attempt)) this.#site.storage.letGo(attempt)
  }
}
