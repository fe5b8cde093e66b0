/** A change in the sites at which a job may run. */
import type { SiteCapChanges, SiteCaps } from '../../../protocols/goals.ts'
import type { Placement, StepSpec } from '../../../protocols/job-fields.ts'
import { overlaidPlacement } from '../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'

/** What a retry may change. */
export type SiteChoice = Pick<Placement, 'sites' | 'excludeSites'>

/**
 * In a workflow, the sites go to the steps that are retried, and to those that have no reason of their own to be
 * where they are. The steps in `keptAtHome` have such a reason that is not in the spec.
 */
export function withSiteChoice(
  spec: JobSpec,
  choice: SiteChoice,
  retried: Set<string>,
  keptAtHome: Set<string>,
): JobSpec {
  const placement = overlaidPlacement(spec.placement, choice)
  if (!spec.steps || !choice.sites) return { ...spec, placement }
  const sitesOf = (name: string, step: StepSpec): Placement['sites'] => {
    if (retried.has(name)) return undefined
    return step.placement.sites ?? (step.workdir || keptAtHome.has(name) ? (spec.placement.sites ?? 'any') : undefined)
  }
  const steps = Object.entries(spec.steps).map(([name, step]) => [
    name,
    { ...step, placement: { ...step.placement, sites: sitesOf(name, step) } },
  ])
  return { ...spec, placement, steps: Object.fromEntries(steps) }
}

export function changedCaps(caps: SiteCaps | undefined, changes: SiteCapChanges): SiteCaps {
  const entries = Object.entries({ ...caps, ...changes })
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null))
}
