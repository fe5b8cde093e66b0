/** The checker's own measure of when a home had the right to think a host lost, by the home's clock. */
import { checkPeriodMs } from '../../../src/context/settings.ts'
import type { SimulatedSite } from '../site.ts'

interface Listening {
  /** By the home's clock: when it last heard from the host, booted or woke. */
  sinceMs: number
  /** By the world's clock: when the latest long silence ended. */
  silentUntilMs: number
}

export class Silences {
  readonly #pairs = new Map<SimulatedSite, Map<SimulatedSite, Listening>>()

  heard(home: SimulatedSite, host: SimulatedSite): void {
    const listening = this.#listening(home, host)
    listening.silentUntilMs = this.latestMs(home, host)
    listening.sinceMs = home.nowMs
  }

  /** Call as a home goes down or to sleep, and with `isBack` as it comes back. Time between is not silence. */
  mark(home: SimulatedSite, isBack: boolean): void {
    for (const host of home.world.sites) {
      const listening = this.#listening(home, host)
      if (!isBack) listening.silentUntilMs = this.latestMs(home, host)
      listening.sinceMs = isBack ? home.nowMs : Infinity
    }
  }

  /** A nap that makes no check overdue by a whole period cannot be told from a busy moment. */
  isNoticeable(home: SimulatedSite, sleepMs: number): boolean {
    return sleepMs * home.clock.rate > 2 * checkPeriodMs(home.settings) + 1
  }

  /** The last time at which the host had been silent for `lostAfter`, or -Infinity. */
  latestMs(home: SimulatedSite, host: SimulatedSite): number {
    const { sinceMs, silentUntilMs } = this.#listening(home, host)
    return home !== host && home.nowMs - sinceMs >= home.settings.lostAfterMs - 1 ? home.world.nowMs : silentUntilMs
  }

  #listening(home: SimulatedSite, host: SimulatedSite): Listening {
    const hosts = this.#pairs.get(home) ?? new Map<SimulatedSite, Listening>()
    const listening = hosts.get(host) ?? { sinceMs: home.nowMs, silentUntilMs: -Infinity }
    this.#pairs.set(home, hosts.set(host, listening))
    return listening
  }
}
