/**
 * Jobs that are alike, and that every site declines, share one sweep in each period. Otherwise traffic would grow
 * with their number. A job's first sweep is always its own, so a new job never waits on old news.
 */
import type { Job } from './job.ts'
import type { Home } from './state.ts'

function kindOf(home: Home, job: Job): string {
  return JSON.stringify([job.shape, job.sites(home.context.self)])
}

/** At the end of a sweep. */
export function noteStandstill(home: Home, job: Job): void {
  const { nowMs, settings } = home.context
  const { asked, declines } = job.search
  if (declines.size < asked.size) return
  for (const [kind, { untilMs }] of home.standstills) {
    if (untilMs > nowMs) break
    home.standstills.delete(kind)
  }
  const kind = kindOf(home, job)
  if (home.standstills.has(kind)) return
  home.standstills.set(kind, { declines: new Map(declines), untilMs: nowMs + settings.rescheduleMs })
}

/** If so, the job takes the other's declines for its own. */
export function sharesStandstill(home: Home, job: Job): boolean {
  const { search } = job
  if (search.restPeriods === 1 || search.leads.length > 0 || home.standstills.size === 0) return false
  const standstill = home.standstills.get(kindOf(home, job))
  if (!standstill || standstill.untilMs <= home.context.nowMs) return false
  search.declines = new Map(standstill.declines)
  return true
}
