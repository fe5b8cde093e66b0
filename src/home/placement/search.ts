/**
 * CASA's submission phase at the home: ask a few sites, itself among them, and give the tasks to the best offers.
 * A single job that can start at home at once asks nobody else.
 * While tasks are left it asks wider samples; when no site is left it rests, and has the overlay look for more.
 */
import type { SiteId } from '../../../protocols/ids.ts'
import type { Request } from '../../../protocols/peer.ts'
import { permits } from '../../context/neighbours.ts'
import type { Answers } from '../../context/rounds.ts'
import { RULES } from '../../model/rules.ts'
import { scarceKeys, siteKey } from '../../policy/matching.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import { recallIfStalled } from './failing-hosts.ts'
import { explainWait, relaxOrFail } from './no-site-found.ts'
import { decide } from './offer-choice.ts'
import { sendToOnlySite } from './only-site.ts'
import { placeable } from './place.ts'
import { askForQueue, joinQueue } from './stage-rounds.ts'

export function beginSearch(home: Home, job: Job): void {
  const waitMs = home.arrivals.waitMs(home.context.nowMs)
  if (waitMs > 0) job.search.rest = home.context.after(waitMs, () => home.wake(job))
  else home.wake(job)
}

export function openRounds(home: Home): void {
  for (const job of home.seeking) {
    if (home.openRounds >= RULES.openRounds) return
    home.seeking.delete(job)
    if (job.kind === 'stage-queue') askForQueue(home, job)
    else if (!job.search.roundIsOpen && !joinQueue(home, job)) ask(home, job)
  }
}

/** A site or a worker has appeared. Among blocked jobs one asks for all, and the others follow if it gets an offer. */
export function searchAfresh(home: Home): void {
  for (const job of [...home.searching, ...home.blockedJobs.outdate()]) home.wake(job)
  home.searching.clear()
  for (const { queues } of home.workflows.values()) {
    for (const queue of queues.values()) if (queue.ready.length > 0) home.seeking.add(queue)
  }
}

function ask(home: Home, job: Job): void {
  const { search } = job
  search.rest?.cancel()
  search.rest = undefined
  sendToOnlySite(home, job)
  const count = placeable(home, job)
  if (search.restart) {
    search.restart = false
    search.hasTriedHome = false
    search.asked.clear()
    search.offering.clear()
    const shared = count > 0 ? home.blockedJobs.declinesFor(job) : undefined
    search.declines = new Map(shared)
    if (shared) {
      if (relaxOrFail(home, job)) return askAgain(home, job)
      rest(home, job)
      home.searching.delete(job)
      return explainWait(home, job)
    }
  }
  if (count > 0 && triesHomeFirst(home, job)) return askHome(home, job)
  const sites = count > 0 ? nextSample(home, job) : []
  if (sites.length === 0) {
    if (count > 0 && relaxOrFail(home, job)) return askAgain(home, job)
    rest(home, job)
    if (count > 0) {
      if (home.blockedJobs.join(job)) home.searching.delete(job)
      lookForSites(home, job)
      explainWait(home, job)
    }
    return
  }
  for (const site of sites) search.asked.add(site)
  openRound(home, job, sites, { count }, (answers) => {
    if (sites.some((site) => site !== home.context.self.id)) home.arrivals.noteRound(answers.bids, home.context.nowMs)
    if (placeable(home, job) > 0) decide(home, job, sites, answers)
  })
}

/** Not if the job has no other site to ask, or has gone wrong here and should go elsewhere. */
function triesHomeFirst({ context: { self, neighbours, settings } }: Home, job: Job): boolean {
  if (!settings.casa.prefersHome || job.bag || job.search.hasTriedHome || job.search.asked.size > 0) return false
  const filter = job.sites(self)
  return permits(filter, self.name) && !job.waiting.anyAvoids(self) && neighbours.permittedBy(filter).length > 0
}

/** The answer comes within the turn. If it is no, the next round asks the home again, beside its neighbours. */
function askHome(home: Home, job: Job): void {
  const sites = [home.context.self.id]
  job.search.hasTriedHome = true
  openRound(home, job, sites, { count: 1, onlyNow: true }, (answers) => {
    if (answers.bids.length > 0 && placeable(home, job) > 0) decide(home, job, sites, answers)
  })
}

function openRound(
  home: Home,
  job: Job,
  sites: SiteId[],
  wanted: Pick<Request, 'count' | 'onlyNow'>,
  onClose: (answers: Answers) => void,
): void {
  job.search.roundIsOpen = true
  home.searching.add(job)
  home.openRounds++
  home.rounds.ask(sites, { type: 'request', shape: job.shape, ...wanted }, (answers) => {
    job.search.roundIsOpen = false
    home.openRounds--
    if (answers.bids.length > 0) for (const alike of home.blockedJobs.free(job)) home.wake(alike)
    onClose(answers)
    home.seeking.add(job)
  })
}

/** In a later turn, so that this one stays short. */
function askAgain(home: Home, job: Job): void {
  job.search.restart = true
  job.search.rest = home.context.after(1, () => home.wake(job))
}

function nextSample(home: Home, job: Job): SiteId[] {
  const { self, neighbours, random, settings } = home.context
  const { asked, leads } = job.search
  const filter = job.sites(self)
  const fresh = neighbours.permittedBy(filter).filter((site) => !asked.has(site.id))
  const sample = settings.casa.sample(fresh, Math.max(settings.casa.sitesPerRound, asked.size), self, random)
  if (permits(filter, self.name) && !asked.has(self.id)) sample.push(self)
  return [...new Set([...sample.map((site) => site.id), ...leads.splice(0)])]
}

/** Ends a sweep. A job with tasks left to place always has a round open or a timer set. */
export function rest(home: Home, job: Job): void {
  const { search, progress } = job
  search.rest?.cancel()
  search.rest = undefined
  search.restart = true
  if (progress.counts.pending === job.unready) return void home.searching.delete(job)
  home.searching.add(job)
  const { nowMs, settings } = home.context
  const pacing = job.bag && settings.bags.pacing
  const restMs =
    job.bag && pacing ? job.bag.interval.sinceMs + pacing.everyMs - nowMs : search.restPeriods * settings.rescheduleMs
  search.rest = home.context.after(Math.max(restMs, 1), () => home.wake(job))
  if (pacing) for (const share of job.shares.values()) recallIfStalled(home, job, share, pacing.patienceMs)
  search.restPeriods = Math.min(2 * search.restPeriods, RULES.longestRestPeriods)
}

function lookForSites(home: Home, job: Job): void {
  const { effects, self } = home.context
  const named = job.sites(self).only?.filter((name) => name !== self.name)
  if (named?.length === 0) return
  effects.actions.push({ type: 'discover', keys: named?.map(siteKey) ?? scarceKeys(job.shape) })
}
