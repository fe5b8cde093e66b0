/**
 * CASA's submission phase at the home: ask a few sites, itself among them, and give the tasks to the best offers.
 * While tasks are left it asks wider samples; when no site is left it rests, and has the overlay look for more.
 */
import type { Member, SiteId } from '../../protocols/ids.ts'
import { award, type Candidate, taskCount } from '../casa/assign.ts'
import { scarceKeys, siteKey } from '../casa/matching.ts'
import type { Answers, Bid } from '../casa/rounds.ts'
import { permits } from '../neighbours.ts'
import { RULES } from '../settings.ts'
import { assign, nextTasks, placeable } from './assigning.ts'
import type { Job } from './job.ts'
import { allowance } from './set-aside.ts'
import type { Home } from './state.ts'

const DECLINES_NAMED = 8

export function openRounds(home: Home): void {
  for (const job of home.seeking) {
    if (home.openRounds >= RULES.openRounds) return
    home.seeking.delete(job)
    if (!job.search.roundIsOpen) ask(home, job)
  }
}

function ask(home: Home, job: Job): void {
  const { search } = job
  search.rest?.cancel()
  search.rest = undefined
  if (search.restart) {
    search.restart = false
    search.asked.clear()
    search.declines.clear()
  }
  const count = placeable(home, job)
  const sites = count > 0 ? nextSample(home, job) : []
  if (sites.length === 0) {
    rest(home, job)
    if (count > 0) {
      lookForSites(home, job)
      explainStandstill(home, job)
    }
    return
  }
  for (const site of sites) search.asked.add(site)
  search.roundIsOpen = true
  home.openRounds++
  home.rounds.ask(sites, { type: 'request', shape: job.shape, count }, (answers) => {
    search.roundIsOpen = false
    home.openRounds--
    if (placeable(home, job) > 0) decide(home, job, answers)
    home.seeking.add(job)
  })
}

function nextSample(home: Home, job: Job): SiteId[] {
  const { self, neighbours, random } = home.context
  const { asked, leads } = job.search
  const filter = job.sites(self)
  const fresh = neighbours.permittedBy(filter).filter((site) => !asked.has(site.id))
  const sample = random.sample(fresh, Math.max(RULES.sitesPerRound, asked.size))
  if (permits(filter, self.name) && !asked.has(self.id)) sample.push(self)
  return [...new Set([...sample.map((site) => site.id), ...leads.splice(0)])]
}

function decide(home: Home, job: Job, { round, bids, declines }: Answers): void {
  const { self, random } = home.context
  const filter = job.sites(self)
  const usable = bids.filter(
    ({ site }) => permits(filter, site.name) && allowance(home, job, job.shares.get(site.id)) > 0,
  )
  // A task goes back to where it went wrong only for want of another offer.
  const avoiding = (site: Member): Member | undefined => (usable.length > 1 ? site : undefined)
  const count = placeable(home, job)
  const candidates = usable.map((bid) => candidate(home, job, bid, avoiding(bid.site)))
  const awards = award(candidates, count, job.shape, self.id, random)

  for (const { site, detail } of declines) job.search.declines.set(site.name, detail)
  if (awards.length > 0) {
    home.note(job, {
      type: 'offers',
      offers: bids.map(({ site, offer: { waves } }) => ({
        site: site.name,
        tasks: taskCount(waves),
        startMs: waves[0]?.startMs ?? 0,
      })),
      declines: declines.map(({ site, detail }) => ({ site: site.name, detail })),
    })
    job.search.restPeriods = 1
  }
  for (const { site, waves } of awards) {
    const tasks = nextTasks(job, taskCount(waves), avoiding(site))
    if (tasks.length === 0) continue
    home.note(job, { type: 'assigned', site: site.name, tasks: tasks.length, startMs: waves[0]?.startMs ?? 0 })
    assign(home, job, site, tasks, { offer: { asker: self.id, round }, waves })
  }
  for (const { site, offer } of usable) {
    const share = job.shares.get(site.id)
    if (share) share.slots = offer.slots
  }
}

function candidate(home: Home, job: Job, bid: Bid, avoiding: Member | undefined): Candidate {
  const share = job.shares.get(bid.site.id)
  const held = share ? share.tally.queued + share.tally.running : 0
  const willing = job.untouched + job.waiting.size - (avoiding ? job.waiting.avoiding(avoiding.id) : 0)
  return { ...bid, room: Math.min(RULES.tasksPerSlot * bid.offer.slots - held, willing, allowance(home, job, share)) }
}

/** Ends a sweep. A job with tasks left to place always has a round open or a timer set. */
export function rest(home: Home, job: Job): void {
  const { search, progress } = job
  search.rest?.cancel()
  search.rest = undefined
  search.restart = true
  if (progress.counts.pending === 0) return
  search.rest = home.context.after(search.restPeriods * home.context.settings.rescheduleMs, () => home.wake(job))
  search.restPeriods = Math.min(2 * search.restPeriods, RULES.longestRestPeriods)
}

function lookForSites(home: Home, job: Job): void {
  const { effects, self } = home.context
  const named = job.sites(self).only?.filter((name) => name !== self.name)
  if (named?.length === 0) return
  effects.actions.push({ type: 'discover', keys: named?.map(siteKey) ?? scarceKeys(job.shape) })
}

function explainStandstill(home: Home, job: Job): void {
  if (job.inFlight > 0) return
  const { declines } = job.search
  const { self, neighbours } = home.context
  const filter = job.sites(self)
  const present = [self, ...neighbours.permittedBy(filter)].map((site) => site.name)
  const reasons = [
    ...[...declines].map(([site, detail]) => `${site} ${detail}`),
    ...[...job.shares.values()].filter((share) => share.setAside).map(({ host }) => `${host.name} is set aside`),
    ...(filter.only ?? [])
      .filter((name) => !present.includes(name))
      .map((name) => `no site named ${name} is connected`),
  ].sort()
  if (reasons.length > DECLINES_NAMED) reasons.splice(DECLINES_NAMED, Infinity, 'and more')
  const obstacle = `no known site can run it: ${reasons.join('; ') || 'none that it may use is answering'}`
  if (obstacle === job.progress.obstacle) return
  job.progress.obstacle = obstacle
  home.changed.add(job)
  if (declines.size === 0) return
  home.note(job, { type: 'offers', offers: [], declines: [...declines].map(([site, detail]) => ({ site, detail })) })
}
