/** Joins a site's runners to the core. It knows only their common interface. */

import type { Stream } from '@libp2p/interface'
import type { AttemptId, Sha256, SiteId, WorkerId } from '../../protocols/ids.ts'
import type { Machine, ModuleCatalog } from '../../protocols/worker.ts'
import type { Write } from '../../src/model/effects.ts'
import type { PilotId, PilotPlan } from '../../src/model/pilot-plan.ts'
import type { AttemptRecord } from '../../src/model/records/host.ts'
import { isLent, MODULES_KEY } from '../../src/policy/module-matching.ts'
import type { ModuleWatch } from '../execution/modules/module-watch.ts'
import { suspectFileOf } from '../execution/software/unpacked-trees.ts'
import type { FileClient } from '../files/file-client.ts'
import type { Overlay } from '../net/overlay/overlay.ts'
import { openRunners } from '../runners/kinds.ts'
import type { Runner, RunnerContext, RunnerEvent, Worker } from '../runners/runner.ts'
import type { Clock } from './clock.ts'
import type { Driver } from './driver.ts'
import { watchesOfRunners } from './modules.ts'
import { pilotLaunch } from './pilots.ts'
import { lentModules } from './settings.ts'
import type { Storage } from './storage.ts'

interface RunnersComponents extends Pick<RunnerContext, 'folder' | 'config' | 'key' | 'log' | 'isolation'> {
  storage: RunnerContext['storage'] & Pick<Storage, 'record' | 'software'>
  files: Pick<FileClient, 'fetch'>
  driver: Pick<Driver, 'commit' | 'flush' | 'core'>
  overlay: Pick<Overlay, 'provide'>
  clock: Clock
}

export class Runners {
  readonly #site: RunnersComponents
  readonly #runners: Runner[]
  readonly #modules: Map<WorkerId, ModuleWatch>
  /** The machine of each worker that is up. */
  readonly #machines = new Map<WorkerId, Machine>()
  /** Which worker has each attempt, by the committed records. */
  readonly #holders = new Map<AttemptId, WorkerId>()

  constructor(site: RunnersComponents) {
    const { folder, config, key, log, isolation, storage } = site
    this.#site = site
    this.#modules = watchesOfRunners(site, (worker, catalog) => {
      if (this.#machines.has(worker)) void this.#report({ type: 'worker-modules', worker, catalog })
    })
    this.#runners = openRunners({
      ...{ folder, config, key, log, isolation, storage },
      report: (event) => this.#report(event),
      fetch: (...request) => site.files.fetch(...request),
      audit: (entry) => storage.record([{ atMs: site.clock.nowMs(), ...entry }]),
      isOn: (worker, attempt) => this.#holders.get(attempt) === worker,
      isInputOn: (worker, sha256) =>
        site.driver.core.isInputOn(worker, sha256) ||
        storage.software.isPartOf(sha256, (tree) => site.driver.core.isTreeOn(worker, tree)),
      expectsWorker: (worker) => site.driver.core.expectsWorker(worker),
      isRoomAwaited: () => site.driver.core.awaitsRoom,
    })
  }

  async start(): Promise<void> {
    for (const watch of this.#modules.values()) watch.start()
    for (const runner of this.#runners) await runner.start()
  }

  async stop(): Promise<void> {
    for (const watch of this.#modules.values()) watch.stop()
    await Promise.all(this.#runners.map((runner) => runner.stop()))
  }

  reconnect(): void {
    for (const runner of this.#runners) runner.reconnect()
  }

  worker(id: WorkerId): Worker | undefined {
    return this.#runners.flatMap((runner) => runner.worker(id) ?? [])[0]
  }

  openStream(source: SiteId, protocol: string, signal: AbortSignal): Promise<Stream> | undefined {
    return this.#runners.flatMap((runner) => runner.openStream?.(source, protocol, signal) ?? [])[0]
  }

  startPilot(id: PilotId, plan: PilotPlan): void {
    this.#site.log.info({ pilot: id, runner: plan.runner }, 'submitting a pilot')
    const launch = pilotLaunch(this.#site, id, plan, this.#machines.get(plan.runner))
    this.worker(plan.runner)?.send([{ type: 'run', launch }])
  }

  refreshLoads(): Promise<void>[] {
    return this.#runners.flatMap((runner) => runner.refreshLoad?.() ?? [])
  }

  /** A site with no machine of its own sends all of its work to others, which may well. */
  get mountsSoftware(): boolean {
    const machines = [...this.#machines.values()]
    return (
      machines.length === 0 || machines.some(({ cannotMount, lacks }) => !cannotMount && !lacks?.includes('software'))
    )
  }

  warnings(): string[] {
    return this.#runners.flatMap((runner) => runner.warnings?.() ?? [])
  }

  discard(sha256s: Sha256[]): void {
    if (sha256s.length > 0) for (const runner of this.#runners) runner.discard?.(sha256s)
  }

  onBoot(attempts: AttemptRecord[]): void {
    this.#holders.clear()
    for (const attempt of attempts) this.#noteHolder(attempt)
  }

  onCommitted(writes: Write[]): void {
    for (const { kind, record } of writes) {
      if (kind === 'attempt') this.#noteHolder(record)
      else if (kind === 'delete-attempt') this.#holders.delete(record.id)
    }
  }

  #noteHolder({ id, state }: AttemptRecord): void {
    if ('worker' in state) this.#holders.set(id, state.worker)
    else this.#holders.delete(id)
  }

  #publishIfLent({ modules = [] }: Partial<ModuleCatalog>): void {
    const lent = lentModules(this.#site.config.guests)
    if (modules.some((name) => isLent(name, lent))) this.#site.overlay.provide(MODULES_KEY)
  }

  #report(event: RunnerEvent): Promise<void> {
    if (event.type === 'worker-up') {
      event = { ...event, machine: { ...event.machine, ...this.#modules.get(event.worker)?.catalog } }
      this.#publishIfLent(event.machine)
    } else if (event.type === 'worker-modules') this.#publishIfLent(event.catalog)
    const suspect = event.type === 'attempt-ended' && suspectFileOf(event.outcome)
    if (suspect) void this.#site.storage.software.check(suspect)
    const committed = this.#site.driver.commit(event).catch(() => {})
    if (event.type === 'worker-up') this.#machines.set(event.worker, event.machine)
    if (event.type === 'worker-down') {
      this.#machines.delete(event.worker)
      // Orders that were meant for the worker's last connection must not reach its next.
      this.#site.driver.flush()
    }
    return committed
  }
}
