/**
 * Places a line's stages of one task. They share one round of requests, so that they do not bid against each other,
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
import type { Job } from '../state/job.ts'
import type { Line } from '../state/stage-queue.ts'
import { assign, placeable } from './place.ts'
import { allowance } from './set-aside.ts'
import { moveUp } from './stage-order.ts'
import { nextTasks } from './task-order.ts'
import { returningMs, stagingMs } from './transfer-times.ts'
import { roomForUser } from './user-caps.ts'

const STAGES_PER_ROUND = 256

/** Returns false for a job that must search by itself, as does a task that has met trouble. */
export function joinLine(home: Home, job: Job): boolean {
  const { line, search } = job
  if (!line || job.list.count > 1) return false
  search.isAlone ||=
    search.refusals >= RULES.refusalsBeforeSettling ||
    job.tasks.get(0)?.avoid !== undefined ||
    job.progress.cannotStart !== undefined ||
    job.isFed
  if (search.isAlone) return false
  if (placeable(home, job) === 0) return true
  if (!line.isReady.has(job)) {
    line.isReady.add(job)
    line.ready.splice(
      firstWhere(line.ready, (other) => other.pathMs < job.pathMs),
      0,
      job,
    )
  }
  line.isStale = true
  home.seeking.add(line)
  return true
}

/** The home has every input, and answers at once, so it is asked first. */
export function askForLine(home: Home, line: Line): void {
  const { self, neighbours } = home.context
  line.isStale = true
  if (line.roundIsOpen || line.workflow.opening.size > 0) return
  const [first] = batchOf(home, line)
  if (!first) return moveUp(home, line)
  line.isStale = false
  line.timer?.cancel()
  const filter = first.sites(self)
  const own = permits(filter, self.name) ? [self] : []
  const others = neighbours.permittedBy(filter)
  if (own.length === 0 || others.length === 0) return askWidely(home, line, own, others)
  ask(home, line, own, Infinity, (batch, answers) => {
    const [bid] = answers.bids
    if (line.workflow.opening.size === 0) place(home, line, batch.slice(0, bid ? freeNow(bid.offer) : 0), answers)
    askWidely(home, line, own, others)
  })
}

/** Asks the sites that the workflow has used, and a few more. */
function askWidely(home: Home, line: Line, own: Member[], others: Member[]): void {
  const { self, settings, random } = home.context
  const used = new Set(line.workflow.progress.sites.map((site) => site.name))
  const sample = settings.casa.sample(
    others.filter(({ name }) => !used.has(name)),
    settings.casa.sitesPerRound,
    self,
    random,
  )
  const sites = [...own, ...others.filter(({ name }) => used.has(name)), ...sample]
  ask(home, line, sites, Infinity, (batch, answers) => {
    // The home's own offer can be had again at once, when it is known who is next.
    if (others.length === 0 && line.workflow.opening.size > 0) {
      line.isStale = true
      return
    }
    const { booked, nextMs, hasSpare, unplaceable } = place(home, line, batch, answers)
    for (const { job } of unplaceable) leave(home, job)
    line.hasSpare = hasSpare
    line.isStale ||= nextMs === Infinity || (booked > 0 && sites.length < own.length + others.length)
    if (nextMs < Infinity) {
      line.timer = home.context.after(Math.min(nextMs, settings.rescheduleMs), () => home.seeking.add(line))
    }
    askForShorter(home, line, batch, answers)
  })
}

/** A site that has declined the longest time limit of a batch may yet take the shorter ones. */
function askForShorter(home: Home, line: Line, declined: Job[], { declines }: Answers): void {
  if (declines.length === 0) return
  const sites = declines.map(({ site }) => site)
  const longestMs = longestLimitMs(declined)
  ask(home, line, sites, Math.min(longestMs / 2, Number.MAX_VALUE), (batch, answers) => {
    place(home, line, batch, answers)
    askForShorter(home, line, batch, answers)
  })
}

/** Asks for the front of the line, as far as its time limits are within `mostMs`. `take` gets the front as it is by then. */
function ask(
  home: Home,
  line: Line,
  sites: Member[],
  mostMs: number,
  take: (batch: Job[], answers: Answers) => void,
): void {
  const front = (): Job[] => batchOf(home, line).filter((job) => limitMsOf(job.record.spec) <= mostMs)
  const onAnswers = (answers: Answers): void => {
    take(front(), answers)
    prune(home, line)
    if (line.workflow.opening.size === 0) moveUp(home, line)
  }
  const batch = front()
  if (batch.length === 0) return
  if (sites.length === 0) return onAnswers({ round: 0, bids: [], declines: [] })
  line.roundIsOpen = true
  home.openRounds++
  home.rounds.ask(
    sites.map(({ id }) => id),
    { type: 'request', shape: longestOf(batch), count: batch.length },
    (answers) => {
      line.roundIsOpen = false
      home.openRounds--
      onAnswers(answers)
    },
  )
}

/** Its own search asks wider, and tells its user what is in the way. */
function leave(home: Home, job: Job): void {
  job.search.isAlone = true
  home.wake(job)
}

/** Drops, from the front of the line, the stages that no longer wait in it. */
function prune(home: Home, line: Line): void {
  for (let at = 0; at < Math.min(line.ready.length, STAGES_PER_ROUND); ) {
    const job = line.ready[at] as Job
    if (placeable(home, job) > 0 && !job.search.isAlone && !job.isFed) at++
    else line.isReady.delete(line.ready.splice(at, 1)[0] as Job)
  }
}

function batchOf(home: Home, line: Line): Job[] {
  prune(home, line)
  const { bagPathMs } = line
  const [first] = line.ready
  const most = Math.min(STAGES_PER_ROUND, first ? roomForUser(home, first) : 0)
  return line.ready.slice(0, most).filter((job) => job.pathMs >= bagPathMs)
}

function longestLimitMs(batch: Job[]): number {
  return Math.max(...batch.map((job) => limitMsOf(job.record.spec)))
}

/** A slot that is offered for the longest of them will do for any. */
function longestOf(batch: Job[]): Shape {
  const shapes = batch.map((job) => job.shape)
  const limitMs = longestLimitMs(batch)
  return {
    ...(shapes[0] as Shape),
    limitMs: limitMs < Infinity ? limitMs : undefined,
    expectedMs: Math.max(...shapes.map(expectedRunMs)),
    inputBytes: undefined,
  }
}

function place(home: Home, line: Line, batch: Job[], { round, bids }: Answers): Leftovers<{ job: Job }> {
  const { self, neighbours } = home.context
  const held = (site: Member): number => [...line.placed].filter((job) => job.tasks.get(0)?.site === site.name).length
  const { nextPathMs } = line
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
    home.note(job, { type: 'assigned', site: site.name, tasks: 1, startMs })
    const terms = { offer: { asker: self.id, round }, waves: [{ count: 1, startMs }], isBinding: bids.length > 1 }
    assign(home, job, site, nextTasks(home, job, 1, site, false), terms)
    line.placed.add(job)
  }
  return listSchedule(
    tasks,
    bids.map((bid) => ({ ...bid, held: held(bid.site) })),
    book,
  )
}
