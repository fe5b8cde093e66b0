/**
 * The round trip and the speeds of the link to each site. Round trips are timed by yamux's pings, which go out as a
 * connection opens and then while work flows. A speed is measured by the site that fetches, which tells the other.
 */
import type { Connection } from '@libp2p/interface'
import type { SiteId } from '../../../protocols/ids.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import type { LinkMeasures } from '../../../src/model/events.ts'
import type { Links } from './links.ts'

const PING_EVERY_MS = 2_000
/** A node that is starting answers late, so a new link is pinged a few times even if it is idle. */
const FIRST_PINGS = 2
/** Work avoids a link that was slow, so that link would otherwise never be measured again. */
const SPEED_LASTS_MS = 24 * 3_600_000
const SPEEDS = ['bytesPerMsFrom', 'bytesPerMsTo'] as const
/** A smaller change is not passed on. */
const NOTABLE = { share: 0.1, roundTripMs: 5 }

/** libp2p keeps it in a field of the connection that its types leave out. */
interface Muxer {
  /** Negative until a ping has been answered. */
  getRTT(): number
  ping(): Promise<number>
}

interface Gauge {
  measures: LinkMeasures
  /** When the site that fetches last told each speed to the other, so that both forget it at about the same time. */
  toldAtMs: Partial<Record<(typeof SPEEDS)[number], number>>
  leastRoundTripMs?: number
  pingsDue: number
  /** Infinity while a ping is under way. */
  pingAtMs: number
}

export class LinkGauges {
  readonly #links: Links
  readonly #onMeasured: (id: SiteId, measures: LinkMeasures) => void
  readonly #gauges = new Map<SiteId, Gauge>()

  constructor(links: Links, onMeasured: (id: SiteId, measures: LinkMeasures) => void) {
    this.#links = links
    this.#onMeasured = onMeasured
  }

  measuresOf(id: SiteId): LinkMeasures {
    return this.#gauges.get(id)?.measures ?? {}
  }

  /** Since the link came up. */
  leastRoundTripMs(id: SiteId): number | undefined {
    return this.#gauges.get(id)?.leastRoundTripMs
  }

  up(id: SiteId): void {
    const gauge = Object.assign(this.#gauge(id), { leastRoundTripMs: undefined, pingsDue: FIRST_PINGS, pingAtMs: 0 })
    const connection = this.#links.connectionOf(id)
    if (connection) this.#noteRoundTrip(id, muxerOf(connection).getRTT())
    // The site may have restarted, and forgotten.
    const { bytesPerMsFrom } = gauge.measures
    if (bytesPerMsFrom) this.#tell(id, bytesPerMsFrom)
  }

  used(id: SiteId): void {
    this.#gauge(id).pingsDue ||= 1
  }

  maintain(): void {
    for (const [id, gauge] of this.#gauges) {
      const connection = this.#links.connectionOf(id)
      if (connection && gauge.pingsDue > 0 && gauge.pingAtMs <= performance.now()) void this.#ping(id, connection)
      this.#forgetOldSpeeds(id, gauge)
    }
  }

  noteSpeedFrom(id: SiteId, bytesPerMs: number): void {
    if (!this.#note(id, 'bytesPerMsFrom', bytesPerMs)) return
    this.#gauge(id).toldAtMs.bytesPerMsFrom = Date.now()
    if (this.#links.connectionOf(id)) this.#tell(id, bytesPerMs)
  }

  noteSpeedTo(id: SiteId, bytesPerMs: number): void {
    this.#note(id, 'bytesPerMsTo', bytesPerMs)
    this.#gauge(id).toldAtMs.bytesPerMsTo = Date.now()
  }

  #forgetOldSpeeds(id: SiteId, gauge: Gauge): void {
    for (const name of SPEEDS) {
      if (gauge.measures[name] === undefined || Date.now() - (gauge.toldAtMs[name] ?? 0) < SPEED_LASTS_MS) continue
      gauge.measures = { ...gauge.measures, [name]: undefined }
      this.#onMeasured(id, gauge.measures)
    }
  }

  async #ping(id: SiteId, connection: Connection): Promise<void> {
    const gauge = this.#gauge(id)
    gauge.pingsDue--
    gauge.pingAtMs = Number.POSITIVE_INFINITY
    // It fails only as its connection closes, which the link reports.
    const ms = await muxerOf(connection)
      .ping()
      .catch(() => -1)
    gauge.pingAtMs = performance.now() + PING_EVERY_MS
    this.#noteRoundTrip(id, ms)
  }

  #noteRoundTrip(id: SiteId, ms: number): void {
    if (ms < 0) return
    const gauge = this.#gauge(id)
    gauge.leastRoundTripMs = Math.min(gauge.leastRoundTripMs ?? ms, ms)
    this.#note(id, 'roundTripMs', ms, NOTABLE.roundTripMs)
  }

  /** False if it is much as it was. */
  #note(id: SiteId, name: keyof LinkMeasures, value: number, leastChange = 0): boolean {
    const gauge = this.#gauge(id)
    const before = gauge.measures[name]
    if (before !== undefined && Math.abs(value - before) <= Math.max(NOTABLE.share * before, leastChange)) return false
    gauge.measures = { ...gauge.measures, [name]: value }
    this.#onMeasured(id, gauge.measures)
    return true
  }

  #tell(id: SiteId, bytesPerMs: number): void {
    this.#links.send(id, [{ type: 'speed', bytesPerSecond: Math.ceil(1000 * bytesPerMs) }])
  }

  #gauge(id: SiteId): Gauge {
    return getOrAdd(this.#gauges, id, () => ({ measures: {}, toldAtMs: {}, pingsDue: 0, pingAtMs: 0 }))
  }
}

function muxerOf(connection: Connection): Muxer {
  return (connection as Connection & { muxer: Muxer }).muxer
}
