/** What a simulated site, its workers and its cloud see of the world around them. */

import type { Blob, TreeEntry } from '../../protocols/files.ts'
import type { SiteId } from '../../protocols/ids.ts'
import type { Outcome, TaskUsage } from '../../protocols/outcome.ts'
import type { PeerMessage } from '../../protocols/peer.ts'
import type { Launch } from '../../protocols/worker.ts'
import type { Core } from '../../src/core.ts'
import type { Timer } from '../../src/model/collections/agenda.ts'
import type { Action, Write } from '../../src/model/effects.ts'
import type { Random } from '../../src/model/random.ts'

/** What a task does when it runs, if nothing stops it. */
export interface Behaviour {
  runMs: number
  outcome: Outcome
  /** For a checkpointing task: what it has saved after running this long. Undefined if it is caught in mid-write. */
  saved?(ranMs: number): TreeEntry[] | undefined
  /** What it has used, however it ends. */
  usage?: TaskUsage
}

/** The parts of a world that differ from one experiment to the next. */
export interface PhysicsOf<Site, Worker> {
  behave(site: Site, launch: Launch, worker: Worker): Behaviour
  /** When each copy of a message arrives: no delays for a lost one, several for a repeated one. */
  delaysMs(from: Site, to: Site): number[]
  /** Whether messages sent together travel together, as they do on a healthy stream. */
  keepsBatches: boolean
  /** Between a node and its worker. */
  workerDelayMs?(): number
  /** How late a node learns that an attempt has ended, as one that polls a batch system would. */
  endsSeenAfterMs?: number
  /** How long files take to reach a site, beyond the round trip. */
  transferMs?(to: Site, from: Site, blobs: Blob[]): number
}

/** Sees what happens, and changes nothing. */
export interface ObserverOf<Site, Worker> {
  onCommit?(site: Site, writes: Iterable<Write>): void
  onSend?(from: Site, to: Site, message: PeerMessage): void
  onReceive?(site: Site, from: Site, message: PeerMessage): void
  onAction?(site: Site, action: Action): void
  /** After each turn, before its writes are committed. */
  onTurn?(core: Core): void
  onBoot?(site: Site): void
  onStart?(site: Site, launch: Launch, worker: Worker): void
  /** A batch system has lost an attempt that was waiting in it. */
  onLoss?(launch: Launch): void
  onEnd?(site: Site, launch: Launch, outcome: Outcome, worker: Worker): void
}

export interface VirtualTime {
  readonly nowMs: number
  at(atMs: number, action: () => void): Timer
  after(delayMs: number, action: () => void): Timer
}

export interface Environment<Site, Worker> extends VirtualTime {
  readonly random: Random
  readonly physics: PhysicsOf<Site, Worker>
  readonly observer: ObserverOf<Site, Worker>
  readonly sites: readonly Site[]
  site(id: SiteId): Site | undefined
  send(from: Site, to: SiteId, messages: PeerMessage[]): void
}
