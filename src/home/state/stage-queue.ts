/**
 * The critical path goes first. Stages that could use the same slots stand in one line, where the one with the longest
 * path still ahead of it is served before the others. A stage of one task is placed by its line (dispatching.ts).
 * A bag finds its hosts as any other, while nothing ahead of it in the line has tasks to place.
 */

import type { Timer } from '../../model/collections/agenda.ts'
import type { JobRecord } from '../../model/records/home.ts'
import type { Job } from './job.ts'
import type { Workflow } from './workflow.ts'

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
