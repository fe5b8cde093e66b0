/**
 * The critical path goes first. Stages that could use the same slots stand in one line, where the one with the longest
 * path still ahead of it is served before the others. A stage of one task is placed by its line (dispatching.ts).
 * A bag finds its hosts as any other, while nothing ahead of it in the line has tasks to place.
 */

import type { Timer } from '../../agenda.ts'
import { expectedRunMs } from '../../estimates/run-time.ts'
import type { Job } from '../job.ts'
import type { JobRecord } from '../records.ts'
import type { Home } from '../state.ts'
import type { Workflow } from './workflow.ts'

const SHORT_RUN_MS = 5_000

export class Line {
  readonly workflow: Workflow
  /** Stages of one task that wait for a place, the longest path first; and those that have one. */
  readonly ready: Job[] = []
  readonly isReady = new Set<Job>()
  readonly placed = new Set<Job>()
  /** The bags that have not ended, and those of them that were last found to be behind another stage. */
  readonly bags = new Set<Job>()
  readonly yielding = new Set<Job>()
  /** Those that were last found to be fit for free slots only. */
  readonly restrained = new Set<Job>()
  roundIsOpen = false
  /** There is news since its last round began. */
  isStale = false
  /** Its last round left free slots unused, as the inputs would take too long to get there. */
  hasSpare = false
  timer: Timer | undefined

  constructor(workflow: Workflow) {
    this.workflow = workflow
  }

  /** The longest path of a bag that is waiting for slots. */
  get bagPathMs(): number {
    let mostMs = 0
    for (const bag of this.bags) {
      const wantsSlots = bag.placeable > 0 && bag.progress.obstacle === undefined
      if (wantsSlots) mostMs = Math.max(mostMs, bag.pathMs)
    }
    return mostMs
  }

  /** A bag with a shorter path than this must wait. */
  get leadPathMs(): number {
    return Math.max(this.bagPathMs, this.hasSpare ? 0 : (this.ready[0]?.pathMs ?? 0))
  }

  /** The longest path that the end of a task in flight may open. Nothing less urgent should queue for that slot. */
  get nextPathMs(): number {
    let mostMs = 0
    for (const job of this.placed) mostMs = Math.max(mostMs, job.pathAfterMs)
    for (const bag of this.bags) if (bag.progress.counts.pending === 0) mostMs = Math.max(mostMs, bag.pathAfterMs)
    return mostMs
  }

  /** After a change in one of its stages. */
  review(job: Job): void {
    const wasIn = this.bags.delete(job) || this.placed.delete(job)
    if (job.list.count > 1 && job.unfinished > 0) this.bags.add(job)
    else if (job.inFlight > 0) this.placed.add(job)
    else if (wasIn) this.isStale = true
  }
}

export function lineOf(workflow: Workflow, { spec, homePath }: JobRecord): Line {
  const { resources, requires, placement, workdir } = spec
  const where = [requires, placement, workdir !== undefined, homePath !== undefined]
  const key = JSON.stringify([{ ...resources, timeSeconds: undefined }, ...where])
  const line = workflow.lines.get(key) ?? new Line(workflow)
  workflow.lines.set(key, line)
  return line
}

/** Whether the job is a bag that must let another stage go first. It is woken when that is over. */
export function mustYield(job: Job): boolean {
  const { line, workflow } = job
  if (!line || job.list.count === 1 || (job.pathMs >= line.leadPathMs && !workflow?.opening.size)) return false
  line.yielding.add(job)
  return true
}

/** Whether a bag's tasks may wait at hosts. Short ones may always, as they keep no other stage waiting for long. */
export function mayQueueAhead(job: Job): boolean {
  const { line } = job
  if (!line || expectedRunMs(job.shape) < SHORT_RUN_MS || job.pathMs >= line.nextPathMs) return true
  line.restrained.add(job)
  return false
}

/** Stirs those whose turn has come. */
export function moveUp(home: Home, line: Line): void {
  if (line.isStale && (line.ready[0]?.pathMs ?? -1) >= line.bagPathMs) home.seeking.add(line)
  const wakeFrom = (bags: Set<Job>, pathMs: number): void => {
    for (const bag of bags) if (bag.pathMs >= pathMs && bags.delete(bag)) home.wake(bag)
  }
  if (line.yielding.size > 0) wakeFrom(line.yielding, line.leadPathMs)
  if (line.restrained.size > 0) wakeFrom(line.restrained, line.isStale ? 0 : line.nextPathMs)
  if (line.ready.length === 0) line.isStale = false
}
