/** A job's caps on CPU time at sites. */
import type { SiteCapChanges, SiteCaps } from '../../protocols/goals.ts'

export function changedCaps(caps: SiteCaps | undefined, changes: SiteCapChanges): SiteCaps {
  const entries = Object.entries({ ...caps, ...changes })
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null))
}
