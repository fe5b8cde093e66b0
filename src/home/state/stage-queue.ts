/**
 * The stages of a workflow that could use the same slots. The one with the longest path still ahead of it is served
 * first, so that the critical path does not wait.
 */
import type { Timer } from '../../model/collections/agenda.ts'
import type { Stage } from '../../model/jobs/stages.ts'
import type { JobProgress } from '../../model/records/home.ts'
import type { TaskSet } from './task-set.ts'

interface Queued extends TaskSet {
  readonly pathMs: number
  readonly pathAfterMs: number
}

interface Owner {
  readonly progress: JobProgress
  readonly opening: ReadonlySet<Stage>
}

export class StageQueue<S extends Queued> {
  readonly kind = 'stage-queue'
  readonly workflow: Owner
  /** Stages of one task that wait for a place, the longest path first; and those that have one. */
  readonly ready: S[] = []
  readonly isReady = new Set<S>()
  readonly placed = new Set<S>()
  /** The bags that have not ended, and those of them that were last found to be behind another stage. */
  readonly bags = new Set<S>()
  readonly yielding = new Set<S>()
  /** Those that were last found to be fit for free slots only. */
  readonly restrained = new Set<S>()
  roundIsOpen = false
  /** There is news since its last round began. */
  isStale = false
  /** Its last round left free slots unused, as the inputs would take too long to get there. */
  hasSpare = false
  timer: Timer | undefined

  constructor(workflow: Owner) {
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
  review(job: S): void {
    const wasIn = this.bags.delete(job) || this.placed.delete(job)
    if (job.list.count > 1 && job.unfinished > 0) this.bags.add(job)
    else if (job.inFlight > 0) this.placed.add(job)
    else if (wasIn) this.isStale = true
  }
}
