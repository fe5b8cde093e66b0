/** A search has asked every site, and tasks are left: what can be done about it, and what their user is told. */

import { SAME_FILES, whyLacking } from '../../../protocols/capabilities.ts'
import { permits } from '../../context/neighbours.ts'
import { describe } from '../../model/records/history.ts'
import { RENTED } from '../../model/records/home.ts'
import type { Home } from '../state/home.ts'
import { type Job, stepOf } from '../state/job.ts'
import type { Share } from '../state/share.ts'
import { failUnstartable } from './cannot-start.ts'
import { isStoppedAt } from './failing-hosts.ts'
import { fitsNoHost } from './objectives.ts'

const REASONS_NAMED = 8

/** Returns whether anything has changed, so that the job should ask again at once. */
export function relaxOrFail(home: Home, job: Job): boolean {
  const { progress, search, waiting } = job
  const isIdle = job.inFlight === 0
  if (isIdle && search.offering.size > 0 && search.restPeriods === 1 && !home.context.settings.bags.pacing) {
    // The offers went unused for the sake of objectives, which a job that has rested ignores.
    search.restPeriods++
    return true
  }
  if (job.mayReturnTree && isIdle && willingSites(home, job).length === 0 && hasEarlierRelease(home, job)) {
    progress.returns = 'unknown'
    home.changed.add(job)
    return true
  }
  if (progress.avoided?.length) {
    const willing = willingSites(home, job)
    const isNeeded = (isIdle && willing.length === 0) || waiting.unstartableAtAll(willing).length > 0
    if (!isNeeded) return false
    progress.avoided = undefined
    home.changed.add(job)
    return true
  }
  if (!progress.cannotStart?.length && waiting.unstartable.size === 0) return false
  return failUnstartable(home, job, [...willingSites(home, job), ...awaitedSites(home, job)])
}

function hasEarlierRelease({ context: { self, neighbours } }: Home, job: Job): boolean {
  const filter = job.sites(self)
  const needs = filter.needs?.filter((need) => need !== 'trees')
  return neighbours.permittedBy({ ...filter, needs }).length > neighbours.permittedBy(filter).length
}

/** The connected sites that the job may use, less those that would not take it however long it waited. */
function willingSites(home: Home, job: Job): string[] {
  const { self, neighbours } = home.context
  const filter = job.sites(self)
  return [...(permits(filter, self.name) ? [self] : []), ...neighbours.permittedBy(filter)]
    .map(({ name }) => name)
    .filter(
      (name) => (job.search.declines.get(name)?.reason ?? 'too-busy') === 'too-busy' && !job.caps.reachedAt.has(name),
    )
}

/** The sites that are worth a wait: those that have run tasks of the job, and absent ones that its user named. */
function awaitedSites(home: Home, job: Job): string[] {
  const filter = job.sites(home.context.self)
  const proven = job.progress.sites.filter(({ succeeded }) => succeeded > 0).map(({ name }) => name)
  return [...proven, ...absentSites(home, job)].filter(
    (name) => permits(filter, name) && !name.endsWith(RENTED) && !job.caps.reachedAt.has(name),
  )
}

function absentSites(home: Home, job: Job): string[] {
  const { self, neighbours } = home.context
  const { only = [], except } = job.sites(self)
  const present = new Set([self, ...neighbours.permittedBy({ only })].map(({ name }) => name))
  return only.filter((name) => !present.has(name) && !except?.includes(name))
}

export function explainWait(home: Home, job: Job): void {
  if (job.progress.expectedEndMs !== undefined && job.instances.plannedEndMs === undefined && fitsNoHost(job)) {
    job.progress.expectedEndMs = undefined
    home.changed.add(job)
  }
  if (job.inFlight > 0) return
  const { offering } = job.search
  const declines = [...job.search.declines].map(([site, { detail }]) => ({ site, detail }))
  const { self, neighbours } = home.context
  const filter = job.sites(self)
  const named = neighbours.permittedBy({ ...filter, needs: [] })
  const { excludeSites = [] } = job.record.spec.placement
  const [unstartable] = job.waiting.unstartable
  const failures = [...(job.progress.cannotStart ?? []), ...(unstartable?.cannotStart ?? [])]
  const hostsWhere = (holds: (share: Share) => unknown): string[] =>
    [...job.shares.values()].filter(holds).map(({ host }) => host.name)
  const reasons = [
    ...declines.map(({ site, detail }) => `${site} ${detail}`),
    ...failures.map(({ site, reason }) => `${site} ${reason}`),
    ...named.flatMap(({ id, name }) =>
      neighbours
        .lacks(id, filter)
        .filter((need) => need !== SAME_FILES)
        .map((need) => `${name} ${whyLacking(need)}`),
    ),
    ...hostsWhere((share) => share.setAside).map((site) => `${site} is set aside`),
    ...hostsWhere((share) => share.noRoom).map((site) => `${site}'s disk is too full`),
    ...(job.progress.avoided ?? []).map((site) => `${site} was set aside`),
    ...hostsWhere((share) => isStoppedAt(home, share)).map((site) => `${site} has stopped this job`),
    ...[...job.caps.reachedAt].map((site) => `the job's cap at ${site} has too little left`),
    ...(filter.only ?? []).filter((name) => excludeSites.includes(name)).map((name) => `${name} is excluded`),
    ...absentSites(home, job).map((name) => `no site named ${name} is connected`),
  ].sort()
  if (reasons.length > REASONS_NAMED) reasons.splice(REASONS_NAMED, Infinity, 'and more')
  const { homePath } = job.record
  if (homePath) reasons.push(describe({ type: 'kept-at-home', step: stepOf(job), path: homePath }))
  const otherwise = offering.size > 0 ? 'none has room for it now' : 'none that it may use is answering'
  const obstacle = `no known site can run it: ${reasons.join('; ') || otherwise}`
  if (obstacle === job.progress.obstacle) return
  job.progress.obstacle = obstacle
  home.changed.add(job)
  if (declines.length > 0) home.note(job, { type: 'offers', offers: [], declines })
}
