/** The host's forecast of its own future, kept until something changes it. */
import { Forecast } from '../estimates/forecast.ts'
import { Profile } from '../estimates/profile.ts'
import { expectedEndMs } from '../estimates/run-time.ts'
import type { OnWorker } from './records.ts'
import type { Host } from './state.ts'

/** Books the running and the queued attempts, and notes on each of the latter when it should start. */
export function forecastOf(host: Host): Forecast {
  const { nowMs } = host.context
  if (host.outlook && nowMs < host.outlook.validUntilMs) return host.outlook.forecast

  // The forecast holds until the first thing that it foresees should have happened.
  let validUntilMs = Infinity
  const pools = [...host.pools.values()].map(({ machine, free, running }) => {
    const releases = [...running].map(({ record, placement }) => {
      const atMs = expectedEndMs(placement.shape, (record.state as OnWorker).sinceMs, nowMs)
      validUntilMs = Math.min(validUntilMs, atMs)
      return { atMs, room: placement.need }
    })
    return { machine, profile: Profile.of(nowMs, free, releases) }
  })
  const forecast = new Forecast(pools)
  for (const attempt of host.queue) {
    attempt.expectedStartMs = forecast.book(attempt.placement, nowMs).startMs
    validUntilMs = Math.min(validUntilMs, attempt.expectedStartMs + 1)
  }
  host.outlook = { forecast, validUntilMs }
  return forecast
}
