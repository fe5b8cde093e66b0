/** How long work takes at a site whose speed changes, also while the work runs. */
import type { ScenarioSite } from './schema.ts'

/** When work that takes `workSeconds` at speed 1 ends, if it starts at `startSeconds`. */
export function endOfWork(site: ScenarioSite, startSeconds: number, workSeconds: number): number {
  let { speed } = site
  let atSeconds = startSeconds
  let leftSeconds = workSeconds
  for (const change of site.speedChanges.toSorted((a, b) => a.at - b.at)) {
    if (change.at >= atSeconds + leftSeconds / speed) break
    if (change.at > atSeconds) {
      leftSeconds -= (change.at - atSeconds) * speed
      atSeconds = change.at
    }
    speed = change.speed
  }
  return atSeconds + leftSeconds / speed
}
