/**
 * How fast a site runs a kind of task. Recent results count most, so a site that slows down shows it within a few waves.
 * Run times differ from task to task as well as from site to site, so a site's own figure is trusted only as far as
 * it stands out from that scatter.
 */
import type { Pace, Paces } from '../../model/records/home.ts'

const HALF_LIFE_MS = 7 * 86_400_000
/** The variance of log run time that is expected between sites: they differ by a factor of about two. */
const BETWEEN_SITES = 0.5
const LEAST_MEMORY = 8
const SCATTER_MEMORY = 16
/** A result this far out of line means that the site has changed, and its past no longer counts. */
const BREAK_DEVIATIONS = 4

export function noPaces(): Paces {
  return { sites: [], scatter: 0.1 }
}

export function observe(paces: Paces, site: string, ranMs: number, width: number, nowMs: number): void {
  const sampleMs = Math.max(ranMs, 1)
  const pace = paces.sites.find((other) => other.site === site)
  if (!pace) return void paces.sites.push({ site, runMs: sampleMs, weight: 1, width, atMs: nowMs })
  const surprise = Math.log(sampleMs / pace.runMs) ** 2
  const isBreak = surprise > BREAK_DEVIATIONS ** 2 * paces.scatter
  paces.scatter += (surprise - paces.scatter) / SCATTER_MEMORY
  pace.weight = isBreak ? 1 : Math.min(weightOf(pace, nowMs) + 1, Math.max(LEAST_MEMORY, width))
  pace.runMs += (sampleMs - pace.runMs) / pace.weight
  pace.width = width
  pace.atMs = nowMs
}

/** A task's run time at the site. Undefined until some site has finished one. */
export function runMsAt({ sites, scatter }: Paces, site: string, nowMs: number): number | undefined {
  const weight = sites.reduce((sum, pace) => sum + weightOf(pace, nowMs), 0)
  if (weight === 0) return undefined
  const commonMs = sites.reduce((sum, pace) => sum + pace.runMs * weightOf(pace, nowMs), 0) / weight
  const own = sites.find((pace) => pace.site === site)
  if (!own) return commonMs
  const evidence = BETWEEN_SITES * weightOf(own, nowMs)
  return commonMs * (own.runMs / commonMs) ** (evidence / (evidence + scatter + Number.EPSILON))
}

function weightOf({ weight, atMs }: Pace, nowMs: number): number {
  return weight * 2 ** (-Math.max(0, nowMs - atMs) / HALF_LIFE_MS)
}
