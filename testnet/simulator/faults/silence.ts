/** The checker's own measure of when a home had the right to think a host lost, by the home's clock. */
import { checkPeriodMs } from '../../../src/context/settings.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import type { SimulatedSite } from '../site.ts'

interface Listening {
  /** By the home's clock: when it last heard from the host, booted or woke. */
  sinceMs: number
  /** By the world's clock: when the latest long silence ended. */
  silentUntilMs: number
}

export class Silences {
  readonly #pairs = new Map<string, Listening>()

  heard(home: SimulatedSite, host: SimulatedSite): void {
    const listening = this.#listening(home, host)
    listening.silentUntilMs = this.latestMs(home, host)
    listening.sinceMs = home.nowMs
  }

  /** Call as a home goes down or to sleep. The time until `resume` is not silence. */
  pause(home: SimulatedSite): void {
    for (const host of home.world.sites) {
      this.heard(home, host)
      this.#listening(home, host).sinceMs = Infinity
    }
  }

  resume(home: SimulatedSite): void {
    for (const host of home.world.sites) this.#listening(home, host).sinceMs = home.nowMs
  }

  /** A node notices that it has slept only if a check is overdue by a whole period. Less looks like a busy moment. */
  isNoticeable(home: SimulatedSite, sleepMs: number): boolean {
    return sleepMs * home.clock.rate > 2 * checkPeriodMs(home.settings) + 1
  }

  /** The last time at which the host had been silent for `lostAfter`, or -Infinity. */
  latestMs(home: SimulatedSite, host: SimulatedSite): number {
    const { sinceMs, silentUntilMs } = this.#listening(home, host)
    return home !== host && home.nowMs - sinceMs >= home.settings.lostAfterMs - 1 ? home.world.nowMs : silentUntilMs
  }

  #listening(home: SimulatedSite, host: SimulatedSite): Listening {
    const pair = `${home.member.id} ${host.member.id}`
    return getOrAdd(this.#pairs, pair, () => ({ sinceMs: home.nowMs, silentUntilMs: -Infinity }))
  }
}
