/** The end of a round of requests: which offers the home takes up, within each host's objective and standing. */

import type { SiteId } from '../../../protocols/ids.ts'
import type { Answers } from '../../context/rounds.ts'
import { RULES } from '../../model/rules.ts'
import { type Award, award, type Bid, type Candidate, freeNow, taskCount } from '../../policy/casa/assign.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import { heldIn } from '../state/share.ts'
import { allowance } from './failing-hosts.ts'
import { noteOffer, renewObjectives, roomByObjective } from './objectives.ts'
import { place, placeable } from './place.ts'
import { roomUnderCap } from './site-caps.ts'
import { mayQueueAhead } from './stage-order.ts'
import { nextTasks, untouchedFor } from './task-order.ts'
import { arrivalMs } from './transfer-times.ts'

export function decide(home: Home, job: Job, asked: SiteId[], answers: Answers): void {
  const { self, neighbours } = home.context
  const filter = job.sites(self)
  const bids = answers.bids.filter(
    ({ site }) =>
      neighbours.isPermitted(site, filter) &&
      allowance(home, job, job.shares.get(site.id)) > 0 &&
      roomUnderCap(home, job, site, 1) > 0,
  )
  for (const { site, reason, detail } of answers.declines) job.search.declines.set(site.name, { reason, detail })
  for (const { site } of bids) job.search.offering.add(site.name)
  if (job.bag) weighOffers(home, job, asked, bids)

  // A task goes back to where it went wrong only for want of another offer.
  const hasChoice = bids.length > 1
  const candidates = bids.map((bid) => candidate(home, job, bid, hasChoice))
  const awards = choose(home, job, candidates)
  if (awards.length === 0) return
  noteAnswers(home, job, answers)
  job.search.restPeriods = 1
  // The host is told to refuse a late start only if there is another site to go to, and only a few times in a row.
  const isBinding = hasChoice && job.search.refusals < RULES.refusalsBeforeSettling
  for (const { site, waves } of awards) {
    const tasks = nextTasks(home, job, taskCount(waves), site, hasChoice)
    place(home, job, site, tasks, { by: 'offer', round: answers.round, waves, isBinding })
  }
}

/** A bag's objectives count on the sites that have just offered, and no longer on idle ones that have not. */
function weighOffers(home: Home, job: Job, asked: SiteId[], bids: Bid[]): void {
  for (const share of asked.flatMap((id) => job.shares.get(id) ?? [])) {
    if (heldIn(share) === 0) share.width = 0
  }
  for (const { site, offer } of bids) noteOffer(home, job, job.share(site, home.context.nowMs), offer)
  renewObjectives(home, job)
}

function candidate(home: Home, job: Job, { site, offer }: Bid, heedsAvoid: boolean): Candidate {
  const share = job.shares.get(site.id)
  const unwilling = job.waiting.notFor(site, heedsAvoid)
  const willing = untouchedFor(job, site) + job.waiting.size - unwilling
  // If a whole sweep has placed nothing, the objectives count on a site that is not coming, and are ignored.
  const isStuck = job.inFlight === 0 && job.search.restPeriods > 1
  const room = Math.min(
    RULES.tasksPerSlot * offer.slots - heldIn(share),
    willing,
    allowance(home, job, share),
    share && !isStuck ? roomByObjective(job, share) : Infinity,
    job.bag && !(home.context.settings.bags.queuesAhead && mayQueueAhead(job)) ? freeNow(offer) : Infinity,
  )
  return { site, offer, room: roomUnderCap(home, job, site, room), stagingMs: arrivalMs(home, job, site) }
}

/** The mappings that wait for free slots fill the home's own first. */
function choose(home: Home, job: Job, candidates: Candidate[]): Award[] {
  const { self, random, settings } = home.context
  const awarder = { self, random, casa: settings.casa }
  const count = placeable(home, job)
  const isFirst = ({ site }: Candidate): boolean => !!job.bag && !settings.bags.queuesAhead && home.isOwn(site)
  const first = award(candidates.filter(isFirst), count, job.shape, awarder)
  const left = count - taskCount(first.flatMap(({ waves }) => waves))
  const others = candidates.filter((other) => !isFirst(other))
  return [...first, ...award(others, left, job.shape, awarder)]
}

function noteAnswers(home: Home, job: Job, { bids, declines }: Answers): void {
  home.note(job, {
    type: 'offers',
    offers: bids.map(({ site, offer: { waves } }) => ({
      site: site.name,
      tasks: taskCount(waves),
      startMs: waves[0]?.startMs ?? 0,
    })),
    declines: declines.map(({ site, detail }) => ({ site: site.name, detail })),
  })
}
