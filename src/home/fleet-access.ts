/** All that the fleet may do with the home: it reads a view, and asks for changes by name. */

import type { Member, WorkerId } from '../../protocols/ids.ts'
import type { Shape } from '../../protocols/peer.ts'
import type { ReadOnly } from '../model/read-only.ts'
import type { JobEvent } from '../model/records/history.ts'
import type { AttemptRecord } from '../model/records/host.ts'
import type { Finding } from '../policy/burst/run-time-monitor.ts'
import { recall } from './placement/failing-hosts.ts'
import { throttledEndMs } from './placement/objectives.ts'
import { place, placeable } from './placement/place.ts'
import { searchAfresh } from './placement/search.ts'
import { unusedMs } from './placement/site-caps.ts'
import { bySize } from './placement/task-order.ts'
import { roomForUser } from './placement/user-caps.ts'
import { onRestored } from './recovery/restore.ts'
import type { Home } from './state/home.ts'
import type { Job, JobView } from './state/job.ts'
import type { Share } from './state/share.ts'
import { isUnstartableAt } from './state/waiting-tasks.ts'
import type { Workflow } from './state/workflow.ts'

export class HomeAccess {
  readonly view: ReadOnly<Omit<Home, 'context'>>
  readonly #home: Home

  constructor(home: Home) {
    this.view = this.#home = home
  }

  roomForUser(job: JobView): number {
    return roomForUser(this.#home, job as Job)
  }

  /** What would be left of the job's cap at the site if every task there ended now. */
  unusedCapMs(job: JobView, site: Member): number {
    return unusedMs(this.#home, job as Job, site)
  }

  note(job: ReadOnly<Job | Workflow>, happening: JobEvent): void {
    this.#home.note(job as Job | Workflow, happening)
  }

  setWarning(view: JobView, text: string | undefined): void {
    const job = view as Job
    job.progress.warning = text
    if (job.unfinished > 0) this.#home.changed.add(job)
  }

  setInstancesSlow(view: JobView, areSlow: boolean): void {
    const job = view as Job
    job.instances.areSlow = areSlow
  }

  /** When the job should end with the help of its instances, if the fleet can tell. */
  setPlannedEnd(view: JobView, endMs: number | undefined): void {
    const job = view as Job
    job.instances.plannedEndMs = endMs
    if (endMs === undefined) return
    job.progress.expectedEndMs = Math.max(endMs, throttledEndMs(job, this.#home.context.nowMs))
    this.#home.changed.add(job)
  }

  /** The attempt is on an instance, and so under no site's cap. */
  markRented({ home, placement, task }: ReadOnly<AttemptRecord>): void {
    const live = this.#home.links.get(home)?.placements.get(placement)?.get(task.task)
    if (live && home === this.#home.context.self.id) live.attempt.isRented = true
  }

  /** Places up to `room` tasks on the instance, leaving out those for which there is no shape. Returns how many. */
  placeOnInstance(view: JobView, { instance, room, first, shapeFor }: InstanceOffer): number {
    const [home, job] = [this.#home, view as Job]
    const { self } = home.context
    // A retry may have taken the home, and so its instances, from the job's sites.
    const count = job.mayRent(self) ? Math.min(room, placeable(home, job)) : 0
    let placed = 0
    for (const task of count > 0 ? bySize(home, job, count, first) : []) {
      const shape = shapeFor(task.task)
      if (!shape || isUnstartableAt(task, self)) continue
      place(home, job, self, [task], { by: 'fleet', instance, shape })
      if (++placed === count) break
    }
    return placed
  }

  /** Has the host give back the job's queued tasks, all but `keepQueued`. */
  recall(job: JobView, share: ReadOnly<Share>, keepQueued = 0): void {
    recall(this.#home, job as Job, share, keepQueued)
  }

  searchAfresh(): void {
    searchAfresh(this.#home)
  }

  noteRestored(evidence: string): void {
    onRestored(this.#home, evidence)
  }

  learnOnMachine(job: JobView, type: string, ranMs: number, width: number): Finding | undefined {
    return this.#home.runTimes.learnOnMachine(job, type, ranMs, width)
  }

  noteGuess(job: JobView, type: string, runMs: number): void {
    this.#home.runTimes.noteGuess(job, type, runMs)
  }
}

interface InstanceOffer {
  instance: WorkerId
  room: number
  first: 'largest' | 'smallest'
  shapeFor(task: number): Shape | undefined
}
