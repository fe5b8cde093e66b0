/** What a host holds in memory. All but its stored records can be worked out again after a restart. */

import type { AttemptId, Member, SiteId, WorkerId } from '../../../protocols/ids.ts'
import type { AttemptReport } from '../../../protocols/peer.ts'
import type { Context } from '../../context/context.ts'
import type { Rounds } from '../../context/rounds.ts'
import type { Transfers } from '../../context/transfers.ts'
import type { Timer } from '../../model/collections/agenda.ts'
import { Multiset } from '../../model/collections/multiset.ts'
import type { Bar, GuestRecord, HostRecord } from '../../model/records/host.ts'
import { ShadowQueue } from '../../policy/casa/shadow-queue.ts'
import type { Demand } from '../../policy/estimates/backfill.ts'
import type { Forecast } from '../../policy/estimates/forecast.ts'
import type { Room } from '../../policy/estimates/room.ts'
import type { Attempt, Guest } from './attempt.ts'
import { HeldSoftware } from './held-software.ts'
import type { Pool } from './pool.ts'
import { Queue } from './queue.ts'

/** Tasks that wait at another site, for which this host had no room when it was told of them. */
export interface RemoteWaiter {
  key: string
  site: SiteId
  topic: number
  demand: Demand
  /** Since when the oldest of them has waited, and when this host was told so. */
  sinceMs: number
  toldMs: number
}

/** A forecast in which the running and queued attempts are booked, and when each of the queued would start. */
export interface QueueForecast {
  forecast: Forecast
  startsMs: Map<Attempt | Demand, number>
  validUntilMs: number
}

export class Host {
  readonly context: Context
  readonly rounds: Rounds
  readonly transfers: Transfers
  readonly guests = new Map<SiteId, Guest>()
  readonly attempts = new Map<AttemptId, Attempt>()
  readonly pools = new Map<WorkerId, Pool>()
  /** The wait for each worker that has attempts and has gone silent. */
  readonly missing = new Map<WorkerId, Timer>()
  readonly queue: Queue
  /** What the running guests hold. */
  readonly lent: Room = { cpus: 0, memoryMiB: 0, gpus: 0 }
  readonly software = new HeldSoftware()
  readonly shadow = new ShadowQueue()
  /** What each home is to be told at the end of this turn. */
  readonly pendingReports = new Map<Guest, AttemptReport[]>()
  /** Oldest first. */
  readonly remoteWaiters = new Map<string, RemoteWaiter>()
  /** How long the attempts that started here had waited. */
  readonly waited = { count: 0, totalMs: 0 }
  /** Cached forecasts, by how many waiting tasks they cover. Any change to the queue or the pools clears them. */
  readonly forecasts = new Map<number, QueueForecast>()
  record: HostRecord = { drained: false }
  /** The bars on users, by their site and the number that stands for them in shapes. */
  readonly barredSubmitters = new Map<string, Bar>()
  /** Room that is kept for a task which is on its way from another site's queue. */
  heldRoom: { demand: Demand; expiry: Timer; isForOverdue: boolean } | undefined
  /** The overdue task that room was last held for did not come, so the queue gets the next turn. */
  heldInVain = false
  /** Something changed that may let a queued attempt start. */
  mayStart = false
  /** Something changed that may leave room for another site's waiters. */
  mayHaveRoom = false
  /** The queue has a group that some neighbour has yet to be informed of. */
  hasNewGroups = false
  /** Set while the site that was last called about a vacancy may still answer. */
  nextCall: Timer | undefined
  rescheduling: Timer | undefined
  /** Set until the site's own task will have waited long enough for guests to make room. */
  reclaiming: Timer | undefined

  constructor(context: Context, rounds: Rounds, transfers: Transfers) {
    this.context = context
    this.rounds = rounds
    this.transfers = transfers
    this.queue = new Queue(context.settings.casa.takesTurns)
  }

  /** After a change in the queue, or in where its tasks may start. */
  reviewQueue(): void {
    this.forecasts.clear()
    this.mayStart = true
  }

  /** After a change that may also have left room for tasks that wait at other sites. */
  noteRoom(): void {
    this.reviewQueue()
    this.mayHaveRoom = true
  }

  change(change: Partial<HostRecord>): void {
    this.context.effects.write({ kind: 'host', record: Object.assign(this.record, change) })
  }

  guestOf(home: Member): Guest {
    return this.guests.get(home.id) ?? this.addGuest({ home, seenBelow: 1, seenAlso: [] })
  }

  addGuest(record: GuestRecord): Guest {
    const guest = { record, placements: new Map(), queued: 0, outputs: new Multiset<string>() }
    this.guests.set(record.home.id, guest)
    return guest
  }

  isOwn(guest: Guest): boolean {
    return guest.record.home.id === this.context.self.id
  }
}
