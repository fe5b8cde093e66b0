/**
 * Places a queue's stages of one task. They share one round of requests, so that they do not bid against each other,
 * and those that cannot start soon stay at home, so that a more urgent one that comes later can still pass them.
 */

import type { Member } from '../../../protocols/ids.ts'
import { limitMsOf } from '../../../protocols/job-parts.ts'
import type { Shape } from '../../../protocols/peer.ts'
import { permits } from '../../context/neighbours.ts'
import type { Answers } from '../../context/rounds.ts'
import { firstWhere } from '../../model/collections/sorted.ts'
import { RULES } from '../../model/rules.ts'
import { freeNow } from '../../policy/casa/assign.ts'
import { type Booking, type Leftovers, listSchedule } from '../../policy/casa/list-schedule.ts'
import { expectedRunMs } from '../../policy/estimates/run-time.ts'
import { isBulky } from '../state/file-locations.ts'
import type { Home } from '../state/home.ts'
import type { Job, WorkflowQueue } from '../state/job.ts'
import type { StageJob } from '../state/workflow.ts'
import { allowance } from './failing-hosts.ts'
import { place, placeable } from './place.ts'
import { moveUp } from './stage-order.ts'
import { nextTasks } from './task-order.ts'
import { returningMs, stagingMs } from './transfer-times.ts'
import { roomForUser } from './user-caps.ts'

const STAGES_PER_ROUND = 256

/** Returns false for a job that must search by itself, as does a task that has met trouble. */
export function joinQueue(home: Home, job: Job): boolean {
  if (job.kind !== 'stage' || job.bag) return false
  const { queue, search } = job
  job.searchesAlone ||=
    search.refusals >= RULES.refusalsBeforeSettling ||
    job.tasks.get(0)?.avoid !== undefined ||
    job.progress.cannotStart !== undefined ||
    job.isPlacedByFleet
  if (job.searchesAlone) return false
  if (placeable(home, job) === 0) return true
  if (!queue.isReady.has(job)) {
    queue.isReady.add(job)
    const position = firstWhere(queue.ready, (other) => other.pathMs < job.pathMs)
    queue.ready.splice(position, 0, job)
  }
  queue.isStale = true
  home.seeking.add(queue)
  return true
}

/** The home has every input, and answers at once, so it is asked first. */
export function askForQueue(home: Home, queue: WorkflowQueue): void {
  const { self, neighbours } = home.context
  queue.isStale = true
  if (queue.roundIsOpen || queue.workflow.opening.size > 0) return
  const [first] = batchOf(home, queue)
  if (!first) return moveUp(home, queue)
  queue.isStale = false
  queue.timer?.cancel()
  const filter = first.sites(self)
  const own = permits(filter, self.name) ? [self] : []
  const others = neighbours.permittedBy(filter)
  if (own.length === 0 || others.length === 0) return askWidely(home, queue, own, others)
  ask(home, queue, own, Infinity, (batch, answers) => {
    const [bid] = answers.bids
    if (queue.workflow.opening.size === 0)
      placeBatch(home, queue, batch.slice(0, bid ? freeNow(bid.offer) : 0), answers)
    askWidely(home, queue, own, others)
  })
}

/** Asks the sites that the workflow has used, and a few more. */
function askWidely(home: Home, queue: WorkflowQueue, own: Member[], others: Member[]): void {
  const { self, settings, random } = home.context
  const used = new Set(queue.workflow.progress.sites.map((site) => site.name))
  const unused = others.filter(({ name }) => !used.has(name))
  const sample = settings.casa.sample(unused, settings.casa.sitesPerRound, self, random)
  const sites = [...own, ...others.filter(({ name }) => used.has(name)), ...sample]
  ask(home, queue, sites, Infinity, (batch, answers) => {
    // The home's own offer can be had again at once, when it is known who is next.
    if (others.length === 0 && queue.workflow.opening.size > 0) {
      queue.isStale = true
      return
    }
    const { booked, nextMs, hasSpare, unplaceable } = placeBatch(home, queue, batch, answers)
    for (const { job } of unplaceable) leave(home, job)
    queue.hasSpare = hasSpare
    queue.isStale ||= nextMs === Infinity || (booked > 0 && sites.length < own.length + others.length)
    if (nextMs < Infinity) {
      queue.timer = home.context.after(Math.min(nextMs, settings.rescheduleMs), () => home.seeking.add(queue))
    }
    askForShorter(home, queue, batch, answers)
  })
}

/** A site that has declined the longest time limit of a batch may yet take the shorter ones. */
function askForShorter(home: Home, queue: WorkflowQueue, declined: StageJob[], { declines }: Answers): void {
  if (declines.length === 0) return
  const sites = declines.map(({ site }) => site)
  const longestMs = longestLimitMs(declined)
  ask(home, queue, sites, Math.min(longestMs / 2, Number.MAX_VALUE), (batch, answers) => {
    placeBatch(home, queue, batch, answers)
    askForShorter(home, queue, batch, answers)
  })
}

/** Asks for the front of the queue, as far as its time limits are within `mostMs`. `take` gets the front as it is by then. */
function ask(
  home: Home,
  queue: WorkflowQueue,
  sites: Member[],
  mostMs: number,
  take: (batch: StageJob[], answers: Answers) => void,
): void {
  const front = (): StageJob[] => batchOf(home, queue).filter((job) => limitMsOf(job.record.spec) <= mostMs)
  const onAnswers = (answers: Answers): void => {
    take(front(), answers)
    prune(home, queue)
    if (queue.workflow.opening.size === 0) moveUp(home, queue)
  }
  const batch = front()
  if (batch.length === 0) return
  if (sites.length === 0) return onAnswers({ round: 0, bids: [], declines: [] })
  queue.roundIsOpen = true
  home.openRounds++
  const ids = sites.map(({ id }) => id)
  home.rounds.ask(ids, { type: 'request', shape: longestOf(batch), count: batch.length }, (answers) => {
    queue.roundIsOpen = false
    home.openRounds--
    onAnswers(answers)
  })
}

/** Its own search asks wider, and tells its user what is in the way. */
function leave(home: Home, job: StageJob): void {
  job.searchesAlone = true
  home.wake(job)
}

/** Drops, from the front of the queue, the stages that no longer wait in it. */
function prune(home: Home, queue: WorkflowQueue): void {
  for (let at = 0; at < Math.min(queue.ready.length, STAGES_PER_ROUND); ) {
    const job = queue.ready[at] as StageJob
    if (placeable(home, job) > 0 && !job.searchesAlone && !job.isPlacedByFleet) at++
    else queue.isReady.delete(queue.ready.splice(at, 1)[0] as StageJob)
  }
}

function batchOf(home: Home, queue: WorkflowQueue): StageJob[] {
  prune(home, queue)
  const { bagPathMs } = queue
  const [first] = queue.ready
  const most = Math.min(STAGES_PER_ROUND, first ? roomForUser(home, first) : 0)
  return queue.ready.slice(0, most).filter((job) => job.pathMs >= bagPathMs)
}

function longestLimitMs(batch: StageJob[]): number {
  return Math.max(...batch.map((job) => limitMsOf(job.record.spec)))
}

/** A slot that is offered for the longest of them will do for any. */
function longestOf(batch: StageJob[]): Shape {
  const shapes = batch.map((job) => job.shape)
  const limitMs = longestLimitMs(batch)
  return {
    ...(shapes[0] as Shape),
    limitMs: limitMs < Infinity ? limitMs : undefined,
    expectedMs: Math.max(...shapes.map(expectedRunMs)),
    inputBytes: undefined,
  }
}

function placeBatch(
  home: Home,
  queue: WorkflowQueue,
  batch: StageJob[],
  { round, bids }: Answers,
): Leftovers<{ job: StageJob }> {
  const { self, neighbours } = home.context
  const held = (site: Member): number => [...queue.placed].filter((job) => job.tasks.get(0)?.site === site.name).length
  const { nextPathMs } = queue
  const tasks = batch.map((job) => {
    const files = [...job.inputs.shared, ...job.inputsOf(0)].filter(isBulky)
    return {
      job,
      runMs: expectedRunMs(job.shape),
      mayQueue: job.pathMs >= nextPathMs,
      returningMs: (site: Member, inMs: number) => returningMs(home, job, site, inMs),
      stagingMs: (site: Member) =>
        neighbours.isPermitted(site, job.sites(self)) && allowance(home, job, job.shares.get(site.id)) > 0
          ? stagingMs(home, job, site, files)
          : Infinity,
    }
  })
  const book = ({ job }: (typeof tasks)[number], { site, startMs }: Booking): void => {
    const tasks = nextTasks(home, job, 1, site, false)
    place(home, job, site, tasks, { by: 'offer', round, waves: [{ count: 1, startMs }], isBinding: bids.length > 1 })
    queue.placed.add(job)
  }
  const bidsWithHeld = bids.map((bid) => ({ ...bid, held: held(bid.site) }))
  return listSchedule(tasks, bidsWithHeld, book)
}
