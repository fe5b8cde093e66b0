/** What a host holds in memory: its stored records, linked up, and what it can work out again after a restart. */
import type { AttemptId, Member, Sha256, SiteId, WorkerId } from '../../protocols/ids.ts'
import type { AttemptReport } from '../../protocols/peer.ts'
import type { Timer } from '../agenda.ts'
import type { Rounds } from '../casa/rounds.ts'
import { ShadowQueue } from '../casa/shadow-queue.ts'
import type { Context } from '../context.ts'
import type { Demand } from '../estimates/backfill.ts'
import type { Forecast } from '../estimates/forecast.ts'
import type { Room } from '../estimates/room.ts'
import { Multiset } from '../multiset.ts'
import type { Transfers } from '../transfers.ts'
import type { Pool } from './pool.ts'
import { Queue } from './queue.ts'
import type { AttemptRecord, Bar, GuestRecord, HostRecord, Lodging, PlacementRecord } from './records.ts'

/** One home, as this host sees it. The site's own home is one too. */
export interface Guest {
  record: GuestRecord
  placements: Map<number, Placement>
  /** How many of its attempts wait. */
  queued: number
  /** The files that its ended attempts made, by job and hash. */
  outputs: Multiset<string>
  /** An upper bound on what is held for it. It only grows, and is counted afresh when it reaches a limit. */
  heldAtMost?: Holdings
  reminder?: Timer
}

export interface Holdings {
  attempts: number
  bytes: number
}

export interface Placement extends Demand {
  record: PlacementRecord
  guest: Guest
  attempts: Map<number, Attempt>
  /** The ticket of the transfer, while the inputs are on their way. */
  staging?: number
  waitLimit?: Timer
  /** The size of its assignment, as JSON. */
  bytes?: number
  /** The audit log has been told of its tasks that differ only in their index. */
  audited?: boolean
  /** The same for placements that are alike in party, needs and permitted sites. */
  kind: string
}

export interface Attempt {
  record: AttemptRecord
  placement: Placement
  /** Read from disk at boot, and not yet named by its home since. */
  unconfirmed?: boolean
  /** Its place in the queue's order. */
  arrival: number
  /** Since when a batch system has left it waiting beside room that would hold it. */
  passedOverMs?: number
  inputHashes?: Set<Sha256>
}

/** An inform that this host could not satisfy. */
export interface Interest {
  key: string
  site: SiteId
  topic: number
  demand: Demand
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
  readonly shadow = new ShadowQueue()
  /** What each home is to be told at the end of this turn. */
  readonly news = new Map<Guest, AttemptReport[]>()
  /** Oldest first. */
  readonly interests = new Map<string, Interest>()
  /** How long the attempts that started here had waited. */
  readonly waited = { count: 0, totalMs: 0 }
  /** By how much of the queue is booked in them. Any change to the queue or the pools clears them. */
  readonly forecasts = new Map<number, QueueForecast>()
  record: HostRecord = { drained: false }
  /** The bars on users, by their site and the number that stands for them in shapes. */
  readonly barredSubmitters = new Map<string, Bar>()
  /** Room that is kept for a task which is on its way from another site's queue. */
  held: { demand: Demand; expiry: Timer } | undefined
  /** Something changed that may let a queued attempt start. */
  mayStart = false
  /** Something changed that may leave room for another site's waiters. */
  mayHaveRoom = false
  /** The queue has a line that some neighbour has yet to be informed of. */
  hasNewLines = false
  /** Set while the site that was last called about a vacancy may still answer. */
  nextCall: Timer | undefined
  rescheduling: { atMs: number; timer: Timer } | undefined

  constructor(context: Context, rounds: Rounds, transfers: Transfers) {
    this.context = context
    this.rounds = rounds
    this.transfers = transfers
    this.queue = new Queue(context.settings.casa.takesTurns)
  }

  change(change: Partial<HostRecord>): void {
    this.context.effects.write({ kind: 'host', record: Object.assign(this.record, change) })
  }

  guest(home: Member): Guest {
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

export function* attemptsOf(guest: Guest): Generator<Attempt> {
  for (const placement of guest.placements.values()) yield* placement.attempts.values()
}

/** Whether a queued attempt may take a slot, or go to a batch system. */
export function isReady(attempt: Attempt): boolean {
  return attempt.placement.staging === undefined && !attempt.unconfirmed && !lodgingOf(attempt)
}

export function lodgingOf({ record: { state } }: Attempt): Lodging | undefined {
  return state.phase === 'queued' ? state.lodging : undefined
}
