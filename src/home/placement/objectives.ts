/**
 * Steers a bag of tasks by its objectives: each host gets only what it can finish by the time that the rest is done,
 * and gives back what it holds beyond that.
 */

import type { Member } from '../../../protocols/ids.ts'
import type { Offer } from '../../../protocols/peer.ts'
import { permits } from '../../context/neighbours.ts'
import { append } from '../../model/collections/multimap.ts'
import type { Paces, TaskRecord } from '../../model/records/home.ts'
import { RULES } from '../../model/rules.ts'
import { freeNow } from '../../policy/casa/assign.ts'
import { runMsAt } from '../../policy/objectives/pace.ts'
import { type Lane, splitByWaves } from '../../policy/objectives/split.ts'
import type { Home } from '../state/home.ts'
import type { Job, JobView } from '../state/job.ts'
import type { Share } from '../state/share.ts'
import { isDisplacedTo } from '../state/waiting-tasks.ts'

/** Objectives are renewed once this part of what was left has ended, and at least this often while tasks end. */
const RENEW_AFTER = { part: 1 / 16, ms: 1_000 }
/** A task that is overdue is expected to take this many times what it has taken so far. */
const OVERDUE_FACTOR = 1.1
/** Tasks that take this long gain nothing from a deep queue, which would only keep other jobs waiting. */
const LONG_RUN_MS = 5_000

export function noteOffer(home: Home, job: Job, share: Share, offer: Offer): void {
  const { slots, waves } = offer
  const free = freeNow(offer)
  // A host that can start all that it was asked about may be as wide as it has been before.
  const before =
    free > 0 && waves.length === 1 ? job.bag?.paces.sites.find(({ site }) => site === share.host.name) : undefined
  share.slots = slots
  share.width = Math.min(slots, Math.max(share.width, share.tally.running + free, before?.width ?? 1))
  share.offeredStartMs = home.context.nowMs + (waves[0]?.startMs ?? 0)
}

/** A host's width is the most that it lately ran at once. It narrows only if it had more to start, and did not. */
export function noteRunning(home: Home, job: Job, share: Share): void {
  const { nowMs } = home.context
  const { tally, lately } = share
  share.width = Math.max(share.width, tally.running)
  lately.peak = Math.max(lately.peak, tally.queued > 0 ? tally.running : share.width)
  if (nowMs - lately.sinceMs < Math.max(2 * (job.meanRunMs ?? Infinity), RENEW_AFTER.ms)) return
  share.width = Math.max(1, lately.peak)
  share.lately = { peak: tally.running, sinceMs: nowMs }
}

/** How many more tasks the host's objective has room for. Below zero, it holds too many. */
export function headroom({ tally }: Share): number {
  return (tally.objective ?? Infinity) - tally.succeeded - tally.failed - tally.running - tally.queued
}

/** Objectives may count on the very site that a task will not go back to, so they do not hold such a task back. */
export function roomByObjective({ waiting }: Job, share: Share): number {
  return Math.max(headroom(share), waiting.restricted - waiting.notFor(share.host, true))
}

export function reviewObjectives(home: Home, job: Job): void {
  if (!job.bag) return
  const { atMs, unfinished } = job.bag.objectives
  const isRecent = home.context.nowMs - atMs < RENEW_AFTER.ms && job.unfinished > unfinished * (1 - RENEW_AFTER.part)
  if (!isRecent) renewObjectives(home, job)
}

export function renewObjectives(home: Home, job: Job): void {
  const { nowMs, settings } = home.context
  const { objectives, split } = settings.bags
  const { bag, unfinished, progress } = job
  if (!bag) return
  bag.objectives.timer?.cancel()
  const isFixed = objectives === 'none' || (objectives === 'static' && bag.objectives.atMs > -Infinity)
  const lanes = unfinished > 0 ? lanesOf(home, job, bag.paces) : new Map<Share, Lane>()
  const planned = lanes.size > 0 ? split([...lanes.values()], unfinished) : undefined
  const endMs = job.instances.plannedEndMs ?? (planned && !fitsNoHost(job) ? nowMs + planned.finishMs : undefined)
  progress.expectedEndMs = endMs && Math.max(endMs, throttledEndMs(job, nowMs))
  home.changed.add(job)
  if (!isFixed && unfinished > 0) for (const share of job.shares.values()) share.tally.objective = undefined
  if (!planned) return

  bag.objectives = { atMs: nowMs, unfinished }
  for (const [at, [share, { runMs }]] of [...lanes].entries()) {
    const { tally } = share
    share.runsLong = runMs >= LONG_RUN_MS
    if (isFixed) continue
    tally.objective = tally.succeeded + tally.failed + (planned.objectives[at] ?? 0)
    recallExcess(home, job, share)
  }
  // A host that has stalled sends nothing that would bring this about.
  if (progress.counts.queued > 0) {
    bag.objectives.timer = home.context.after(Math.max(planned.finishMs / 4, RENEW_AFTER.ms), () =>
      renewObjectives(home, job),
    )
  }
}

/** As after a retry that asks for more than they have. The hosts' paces then say nothing about the job's end. */
export function fitsNoHost({ progress, shares, search }: Job): boolean {
  const isTooSmall = ({ host }: Share): boolean => search.declines.get(host.name)?.reason === 'cannot-fit'
  return progress.counts.pending > 0 && search.declines.size > 0 && [...shares.values()].every(isTooSmall)
}

/** When the job would end if nothing but its `maxParallel` held it back. */
export function throttledEndMs({ list, tasks, unfinished, meanRunMs: runMs }: JobView, nowMs: number): number {
  if (unfinished <= list.maxParallel || !runMs) return nowMs
  const endsMs = [...tasks.values()]
    .filter(({ state }) => state === 'running')
    .map(({ startedMs = nowMs }) => Math.max(0, startedMs + runMs - nowMs))
  return nowMs + splitByWaves([{ width: list.maxParallel, runMs, endsMs, leadMs: 0, doubtMs: 0 }], unfinished).finishMs
}

function recallExcess(home: Home, job: Job, share: Share): void {
  const { queued, objective } = share.tally
  const deepest = share.runsLong ? RULES.tasksPerSlot * Math.max(share.slots, share.width) : Infinity
  const keepQueued = Math.max(0, Math.min(queued + headroom(share), deepest))
  if (keepQueued >= queued) return
  // A task that has gone wrong elsewhere would only come back, and lose its place in the queue.
  const isDisplaced = (task: TaskRecord): boolean =>
    task.state === 'queued' && task.site === share.host.name && isDisplacedTo(task, share.host)
  if (keepQueued + [...job.tasks.values()].filter(isDisplaced).length >= queued) return
  home.context.effects.send(share.host.id, { type: 'objective', job: job.record.id, objective, keepQueued })
}

/** The hosts that can be counted on. None until there is a run time to go by. */
function lanesOf(home: Home, job: Job, paces: Paces): Map<Share, Lane> {
  const { nowMs, neighbours } = home.context
  const running = new Map<string | undefined, TaskRecord[]>()
  for (const task of job.tasks.values()) if (task.state === 'running' && !task.isFed) append(running, task.site, task)
  const filter = job.sites(home.context.self)
  const isUsable = (host: Member): boolean =>
    (home.isOwn(host) || neighbours.get(host.id) !== undefined) && permits(filter, host.name)

  const lanes = new Map<Share, Lane>()
  for (const share of job.shares.values()) {
    const { host, width, tally } = share
    const learntMs = runMsAt(paces, host.name, nowMs)
    if (!learntMs || width === 0 || share.setAside || job.caps.reachedAt.has(host.name) || !isUsable(host)) continue
    const agesMs = (running.get(host.name) ?? [])
      .map((task) => (nowMs - (task.startedMs ?? nowMs)) / job.sizeOf(task.task))
      .sort((a, b) => b - a)
    // When most of its tasks are overdue, the host is slower than was thought; a single one may just be long.
    const overdueMs = agesMs[agesMs.length >> 1] ?? 0
    const runMs = overdueMs > learntMs ? OVERDUE_FACTOR * overdueMs : learntMs
    const endsMs = agesMs.map((ageMs) => (ageMs < runMs ? runMs - ageMs : (OVERDUE_FACTOR - 1) * ageMs))
    const stalledMs = tally.running === 0 && tally.queued > 0 ? nowMs - share.activeMs : 0
    const leadMs = tally.running > 0 ? 0 : Math.max(share.offeredStartMs - nowMs, stalledMs)
    lanes.set(share, { width, runMs, endsMs, leadMs, doubtMs: runMs * Math.sqrt(paces.scatter) })
  }
  return lanes
}
