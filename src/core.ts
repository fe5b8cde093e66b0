/**
 * One site's decisions, with no I/O, clock or randomness of its own. The node and the simulator drive it alike:
 * any number of `handle` calls, then `endTurn`, whose writes must be committed before anything else is done.
 * If that commit fails, the core is ahead of the disk: throw it away and boot another.
 */

import type { JobId, Member, Sha256, SiteId, WorkerId } from '../protocols/ids.ts'
import type { AttemptKey } from '../protocols/peer.ts'
import { Context } from './context/context.ts'
import { Rounds } from './context/rounds.ts'
import type { Settings } from './context/settings.ts'
import { Transfers } from './context/transfers.ts'
import { jobCostUsd } from './fleet/budget/ledger.ts'
import {
  bootFleet,
  type CloudView,
  noteEnd,
  onLeaving,
  quote,
  resumeCloud,
  stopCloud,
  viewOf,
  warningsOf,
} from './fleet/events.ts'
import { onLaunched } from './fleet/instances/instance-states.ts'
import { admit, expectsInstance } from './fleet/instances/worker-admission.ts'
import { listLater, onListed } from './fleet/listing.ts'
import { maintain, reserveInstances } from './fleet/maintenance.ts'
import { isPilot, meetWorker, onPilotEnded, onPilotStarted, Pilots, withPilots } from './fleet/pilots/pilots.ts'
import { watchPilots } from './fleet/pilots/watchdog.ts'
import { releaseFinished, reviewSoon, startPlanning } from './fleet/planning/reviews.ts'
import { Fleet } from './fleet/state/fleet.ts'
import { awaitHosts, bootHome } from './home/boot.ts'
import { cancel, remove, retry, submit, update } from './home/commands.ts'
import { onDelivered } from './home/delivery.ts'
import { isInputFor, isTreeFor, secretsFor } from './home/file-access.ts'
import { HomeAccess } from './home/fleet-access.ts'
import { searchAfresh } from './home/placement/search.ts'
import { type Doubt, doubtsAbout } from './home/recovery/silence.ts'
import { Home } from './home/state/home.ts'
import { endHomeTurn } from './home/turn.ts'
import { onRead } from './home/workflow/ended-tasks.ts'
import { markRunning, onEnded } from './host/attempts/attempt-states.ts'
import { noteCheckpoint } from './host/attempts/checkpoints.ts'
import { isInputOn, isOutputFor, isTreeOn } from './host/attempts/file-access.ts'
import { findAttempt } from './host/attempts/reconcile.ts'
import { sendReports } from './host/attempts/reports.ts'
import { bootHost } from './host/boot.ts'
import { HostAccess } from './host/fleet-access.ts'
import { allow, bar } from './host/negotiation/barred-guests.ts'
import { rescheduleLater } from './host/negotiation/rescheduling.ts'
import { drain, resume } from './host/queue/lending.ts'
import { noteLoad } from './host/queue/outside-load.ts'
import { notePace } from './host/queue/send-ahead.ts'
import { startAttempts } from './host/queue/start.ts'
import { callBack } from './host/queue/vacancies.ts'
import { Host } from './host/state/host.ts'
import { onModules, onWorkerDown, onWorkerUp } from './host/workers.ts'
import { assertFleet, assertHome, assertHost } from './invariants.ts'
import { Effects, type Snapshot } from './model/effects.ts'
import type { Event } from './model/events.ts'
import type { Random } from './model/random.ts'
import type { AttemptRecord, Bar } from './model/records/host.ts'
import { Peers } from './peer-routing.ts'

export class Core {
  readonly #context: Context
  readonly #home: Home
  readonly #host: Host
  readonly #fleet: Fleet
  readonly #pilots: Pilots
  readonly #peers: Peers

  constructor(self: Member, settings: Settings, snapshot: Snapshot, random: Random, nowMs: number) {
    this.#context = new Context(self, settings, random, nowMs)
    const rounds = new Rounds(this.#context)
    const transfers = new Transfers(this.#context)
    this.#home = new Home(this.#context, rounds, transfers)
    this.#host = new Host(this.#context, rounds, transfers)
    this.#peers = new Peers(this.#home, this.#host)
    const host = new HostAccess(this.#host)
    this.#fleet = new Fleet(this.#context, rounds, new HomeAccess(this.#home), host)
    this.#pilots = new Pilots(this.#context, host)
    bootHost(this.#host, snapshot)
    bootHome(this.#home, snapshot)
    bootFleet(this.#fleet, snapshot)
    awaitHosts(this.#home)
  }

  /** When `endTurn` must next be called, even if nothing happens. Infinity when the site is idle. */
  get wakeMs(): number {
    return this.#context.agenda.nextMs
  }

  /** `nowMs` must never go back. */
  handle(event: Event, nowMs: number): void {
    const home = this.#home
    const host = this.#host
    const fleet = this.#fleet
    this.#context.nowMs = nowMs
    switch (event.type) {
      case 'submit':
        submit(home, event.job, event.earlier, event.reused)
        return startPlanning(fleet, home.jobs.get(event.job.id))
      case 'cancel':
        return cancel(home, event.job)
      case 'retry':
        retry(home, event)
        return startPlanning(fleet, home.jobs.get(event.job.record.id))
      case 'update':
        update(home, event)
        for (const job of home.jobsOf(event.job)) startPlanning(fleet, job, 0)
        return
      case 'read':
        return onRead(home, event.ticket, event.ended)
      case 'quote':
        return quote(fleet, event.ticket, event.job)
      case 'drain':
        return drain(host, event)
      case 'resume':
        resume(host)
        return searchAfresh(home)
      case 'bar':
        return bar(host, event.bar, event.now)
      case 'allow':
        return allow(host, event.bar)
      case 'cloud-stop':
        return stopCloud(fleet)
      case 'cloud-resume':
        return resumeCloud(fleet, event.spentUsd)
      case 'catalog':
        fleet.catalog = event.catalog
        return
      case 'launched':
        onLaunched(fleet, event.key, event.result)
        if (event.result.result !== 'launched') reviewSoon(fleet)
        return
      case 'listed':
        return onListed(fleet, event.instances)
      case 'delete':
        return remove(home, event.job, event.sites)
      case 'peer-up':
        return this.#peers.onUp(event.peer, event.capabilities)
      case 'link-measured':
        return this.#context.neighbours.noteMeasures(event.peer, event.measures)
      case 'peer-down':
        return this.#peers.onDown(event.peer)
      case 'peer-revoked':
        return this.#peers.onRevoked(event.peer)
      case 'message':
        return this.#peers.onMessage(event.from, event.message)
      case 'fetched':
        return home.transfers.onFetched(event.ticket, event.failure)
      case 'delivered':
        return onDelivered(home, event)
      case 'tree-dropped':
        return host.software.drop(event.sha256)
      case 'worker-up': {
        const machine = admit(fleet, event.worker, event.machine)
        const attempts = event.held.filter((id) => !isPilot(id))
        if (machine) onWorkerUp(host, event.worker, machine, attempts)
        meetWorker(this.#pilots, event.worker, event.held)
        return searchAfresh(home)
      }
      case 'worker-load':
        return noteLoad(host, event.worker, withPilots(this.#pilots, event.worker, event.load))
      case 'worker-modules':
        onModules(host, event.worker, event.catalog)
        return searchAfresh(home)
      case 'worker-leaving':
        fleet.host.limitWorker(event.worker, -Infinity)
        fleet.host.warnTasks(event.worker, 'its machine is about to go')
        return onLeaving(fleet, event.worker)
      case 'worker-down':
        return onWorkerDown(host, event.worker)
      case 'attempt-started': {
        if (isPilot(event.attempt)) return onPilotStarted(this.#pilots, event.attempt)
        const attempt = host.attempts.get(event.attempt)
        fleet.needsMaintenance ||= fleet.instances.size > 0
        return attempt && markRunning(host, attempt)
      }
      case 'attempt-checkpointed':
        return noteCheckpoint(host, event.attempt, event.checkpoint)
      case 'attempt-ended': {
        if (isPilot(event.attempt)) return onPilotEnded(this.#pilots, event.attempt, event.outcome)
        const attempt = host.attempts.get(event.attempt)
        if (!attempt) return
        noteEnd(fleet, attempt, event.outcome)
        notePace(host, attempt, event.outcome)
        return onEnded(host, attempt, event.outcome)
      }
    }
  }

  /** The home and the host talk through messages like any two sites, but within one turn and so one commit. */
  endTurn(nowMs: number): Effects {
    const context = this.#context
    const { agenda, effects, self } = context
    context.nowMs = nowMs
    while (agenda.nextMs <= nowMs) agenda.runNext()
    for (;;) {
      releaseFinished(this.#fleet, this.#home.changed)
      reserveInstances(this.#fleet)
      // Before offers are asked for, so that a new instance is open; and before any is judged idle, its tasks start.
      if (this.#fleet.needsMaintenance) {
        startAttempts(this.#host)
        maintain(this.#fleet)
      }
      endHomeTurn(this.#home)
      for (const job of this.#home.released.splice(0)) startPlanning(this.#fleet, job)
      startAttempts(this.#host)
      watchPilots(this.#pilots)
      sendReports(this.#host)
      const own = effects.messages.get(self.id)
      if (!own) break
      effects.messages.delete(self.id)
      for (const message of own) this.#peers.onMessage(self, message)
    }
    listLater(this.#fleet)
    callBack(this.#host)
    rescheduleLater(this.#host)
    context.effects = new Effects()
    return effects
  }

  /** Call between turns. */
  assertInvariants(): void {
    assertHome(this.#home)
    assertHost(this.#host)
    assertFleet(this.#fleet)
  }

  /** Whether a peer may fetch a file: an input of a job that it runs for us, or an output of one that we ran for it. */
  mayRead(peer: SiteId, jobId: JobId, sha256: Sha256): boolean {
    return isInputFor(this.#home, peer, jobId, sha256) || isOutputFor(this.#host, peer, jobId, sha256)
  }

  /** Whether a peer may fetch a tree of software, and so its packs. */
  mayReadTree(peer: SiteId, jobId: JobId, sha256: Sha256): boolean {
    return isTreeFor(this.#home, peer, jobId, sha256)
  }

  /** The names of the secrets that a peer may be told. */
  secretsFor(peer: SiteId, jobId: JobId): string[] | undefined {
    return secretsFor(this.#home, peer, jobId)
  }

  isTreeOn(worker: WorkerId, sha256: Sha256): boolean {
    return isTreeOn(this.#host, worker, sha256)
  }

  isInputOn(worker: WorkerId, sha256: Sha256): boolean {
    return isInputOn(this.#host, worker, sha256)
  }

  /** Whether an instance or a pilot with this key may join. */
  expectsWorker(key: WorkerId): boolean {
    return isPilot(key) ? this.#pilots.all.get(key)?.retired === false : expectsInstance(this.#fleet, key)
  }

  /** As of the last turn. */
  costUsdOf(job: JobId): number {
    return jobCostUsd(this.#fleet, job)
  }

  doubtsAbout(job: JobId): Doubt[] {
    return doubtsAbout(this.#home, job)
  }

  /** The hosts that have yet to confirm that they hold nothing of a deleted job. */
  stillHolding(job: JobId): Member[] {
    return this.#home.deletions.awaitedFor(job).flatMap((host) => this.#home.links.get(host)?.record.host ?? [])
  }

  cloud(): CloudView {
    return viewOf(this.#fleet)
  }

  /** Whether a task waits here, or a neighbour is to be told when there is room. */
  get awaitsRoom(): boolean {
    return this.#host.queue.size > 0 || this.#host.remoteWaiters.size > 0
  }

  get lends(): boolean {
    return this.#context.settings.lending.sites !== 'none' && !this.#host.record.drained
  }

  /** Whose tasks a drain keeps from starting. */
  get drained(): 'guests' | 'all' | undefined {
    const { drained, drainedAll } = this.#host.record
    return drainedAll ? 'all' : drained ? 'guests' : undefined
  }

  get bars(): readonly Bar[] {
    return this.#host.record.bars ?? []
  }

  /** What the site's administrator should know, for as long as it holds. */
  warnings(): string[] {
    const does = this.#host.record.drainedAll ? 'starts' : 'lends'
    const drained = this.#host.record.drained
      ? [`the site is drained, and ${does} nothing until \`peerbatch resume\``]
      : []
    return [...drained, ...warningsOf(this.#fleet), ...this.#pilots.paused.values()]
  }

  heldAttempt(home: SiteId, key: AttemptKey): AttemptRecord | undefined {
    return findAttempt(this.#host.guests.get(home), key)?.record
  }
}
