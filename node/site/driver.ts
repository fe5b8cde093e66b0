/**
 * Drives the core in the real world. All events of one turn of the event loop share one commit, and nothing that they
 * cause happens before it. After a failed commit the core is ahead of the disk, so it is booted again, as after a crash.
 */
import { randomInt } from 'node:crypto'
import type { Logger } from 'pino'
import type { Member, SiteId } from '../../protocols/ids.ts'
import type { Settings } from '../../src/context/settings.ts'
import { Core } from '../../src/core.ts'
import type { Effects, Snapshot, Write } from '../../src/model/effects.ts'
import type { Event } from '../../src/model/events.ts'
import { Random } from '../../src/model/random.ts'
import type { Clock } from './clock.ts'

const STALL_MS = 1_000
const LONGEST_TIMER_MS = 60_000

export interface DriverOptions {
  self: Member
  settings: Settings
  clock: Clock
  log: Logger
  snapshot(): Snapshot
  /** Throws unless all of the writes are on disk. */
  commit(writes: Write[], nowMs: number): void
  act(effects: Effects): void
  /** The core was replaced: drop what the old one asked for, and have workers say hello again. */
  onReboot(): void
  /** Not even a reboot is possible. */
  onFatal(error: unknown): void
  /** This peer's message made the turn fail, and must not get to do so again and again. */
  onPoisoned(peer: SiteId): void
}

export class Driver {
  readonly #options: DriverOptions
  readonly #peers = new Map<SiteId, Extract<Event, { type: 'peer-up' }>>()
  readonly #measures = new Map<SiteId, Event>()
  readonly #revoked = new Set<SiteId>()
  #core: Core
  #awaiting: PromiseWithResolvers<void> | undefined
  #immediate: NodeJS.Immediate | undefined
  #timer: NodeJS.Timeout | undefined
  /** Why the last turn failed, for as long as events are ignored. Peers and workers repeat what matters. */
  #stall: { error: unknown } | undefined
  #stopped = false

  constructor(options: DriverOptions) {
    this.#options = options
    this.#core = this.#boot()
  }

  /** A read-only view. Do not keep it, as a reboot replaces the core. */
  get core(): Omit<Core, 'handle' | 'endTurn' | 'wakeMs'> {
    return this.#core
  }

  /** Whether the last turn failed, and the core has yet to be booted again. */
  get isStalled(): boolean {
    return this.#stall !== undefined
  }

  dispatch(event: Event): void {
    if (event.type === 'peer-up') this.#peers.set(event.peer.id, event)
    if (event.type === 'link-measured') this.#measures.set(event.peer, event)
    if (event.type === 'peer-down' || event.type === 'peer-revoked') this.#peers.delete(event.peer)
    if (event.type === 'peer-revoked') this.#revoked.add(event.peer)
    if (this.#stall || this.#stopped) return
    try {
      this.#core.handle(event, this.#options.clock.nowMs())
      this.#immediate ??= setImmediate(() => this.#endTurn())
    } catch (error) {
      this.#fail(error)
      if (event.type === 'message') this.#options.onPoisoned(event.from.id)
    }
  }

  /** As `dispatch`, and resolves once all that the event changed is on disk. If it rejects, the event had no effect. */
  async commit(event: Event): Promise<void> {
    this.dispatch(event)
    if (this.#stall) throw this.#stall.error
    if (this.#stopped) throw new Error('the node is stopping')
    this.#awaiting ??= Promise.withResolvers()
    return this.#awaiting.promise
  }

  /**
   * Commits every event so far without waiting for the event loop. Call it before deciding anything from stored records:
   * until the caller next awaits, the database and the core agree.
   */
  flush(): void {
    this.#endTurn()
  }

  stop(): void {
    this.#endTurn()
    this.#stopped = true
    this.#clearTimers()
  }

  #endTurn(): void {
    if (this.#stall || this.#stopped) return
    this.#clearTimers()
    const { clock, commit, act } = this.#options
    try {
      const nowMs = clock.nowMs()
      const effects = this.#core.endTurn(nowMs)
      if (effects.writes.size > 0) commit([...effects.writes.values()], nowMs)
      this.#awaiting?.resolve()
      this.#awaiting = undefined
      const { wakeMs } = this.#core
      if (wakeMs < Infinity) this.#timer = setTimeout(() => this.#endTurn(), Math.min(wakeMs - nowMs, LONGEST_TIMER_MS))
      act(effects)
    } catch (error) {
      this.#fail(error)
    }
  }

  #boot(): Core {
    const { self, settings, snapshot, clock } = this.#options
    return new Core(self, settings, snapshot(), new Random(randomInt(2 ** 32)), clock.nowMs())
  }

  #fail(error: unknown): void {
    this.#options.log.error({ err: error }, 'a turn failed and was undone; scheduling pauses, and running tasks go on')
    this.#stall = { error }
    this.#awaiting?.reject(error)
    this.#awaiting = undefined
    this.#clearTimers()
    this.#timer = setTimeout(() => this.#reboot(), STALL_MS)
  }

  #reboot(): void {
    try {
      this.#core = this.#boot()
    } catch (error) {
      return this.#options.onFatal(error)
    }
    this.#stall = undefined
    this.#options.onReboot()
    for (const peer of this.#revoked) this.dispatch({ type: 'peer-revoked', peer })
    for (const event of [...this.#measures.values(), ...this.#peers.values()]) this.dispatch(event)
    this.#immediate ??= setImmediate(() => this.#endTurn())
  }

  #clearTimers(): void {
    clearImmediate(this.#immediate)
    clearTimeout(this.#timer)
    this.#immediate = this.#timer = undefined
  }
}
