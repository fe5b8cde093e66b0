/** Where the tasks of a retried job go. */

import { permits } from '../../context/neighbours.ts'
import { type SiteChoice, withSiteChoice } from '../../model/jobs/placement-change.ts'
import { idOf, stagesOf } from '../../model/jobs/stages.ts'
import type { JobRecord, StoredJob } from '../../model/records/home.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import { recall } from './failing-hosts.ts'

/** The steps that failed, or else those that have tasks pending. */
export function retriedSteps({ record, stages = [] }: StoredJob): Set<string> {
  const failed = stages.filter(({ progress }) => progress.counts.failed > 0)
  const retried = failed.length > 0 ? failed : stages.filter(({ progress }) => progress.counts.pending > 0)
  const ids = new Set(retried.map(({ progress }) => progress.id))
  return new Set(stagesOf(record.spec).flatMap((stage) => (ids.has(idOf(record.id, stage)) ? [stage.step] : [])))
}

/** The job's record with the sites that its user has chosen for a retry, which outweigh the paths that it names. */
export function relocated(stored: StoredJob, choice: SiteChoice, home: string): JobRecord {
  const { record } = stored
  const retried = retriedSteps(stored)
  const leavesHome = choice.excludeSites?.includes(home)
  const homePath = leavesHome || choice.sites ? undefined : record.homePath
  const homePathsOfSteps = record.homePathsOfSteps?.filter(
    ([step]) => !leavesHome && !(choice.sites && retried.has(step)),
  )
  const spec = withSiteChoice(record.spec, choice, retried, new Set(homePathsOfSteps?.map(([step]) => step)))
  return { ...record, spec, homePath, homePathsOfSteps }
}

/** Sites get another chance, as the user may have mended them. Those that were set aside come last, unless named now. */
export function reconsiderSites(home: Home, job: Job, choice: SiteChoice | undefined): void {
  const { progress } = job
  const named = Array.isArray(choice?.sites) ? choice.sites : []
  const setAside = progress.sites.filter((tally) => tally.setAside).map(({ name }) => name)
  progress.avoided = [...new Set([...(progress.avoided ?? []), ...setAside])].filter((name) => !named.includes(name))
  progress.cannotStart = undefined
  for (const tally of progress.sites) tally.setAside = tally.objective = undefined
  // Its queue asks for the sites that its stages had before.
  if (job.kind === 'stage' && (choice || progress.avoided.length > 0)) job.searchesAlone = true
  for (const share of job.shares.values()) {
    share.setbacks = 0
    if (!permits(job.sites(home.context.self), share.host.name)) recall(home, job, share)
  }
}
