/**
 * The one place where tasks are given to a host, whatever proposed it. Each assignment is a numbered placement, which is
 * stored before it is sent.
 */

import type { Member, WorkerId } from '../../../protocols/ids.ts'
import type { Shape, Wave } from '../../../protocols/peer.ts'
import { assert } from '../../model/assert.ts'
import { pages } from '../../model/collections/paging.ts'
import type { TaskRecord } from '../../model/records/home.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import { heldIn } from '../state/share.ts'
import { isPlaceable, open } from '../state/task-states.ts'
import { assignment, describeTask, taskBytes } from './assign-message.ts'
import { CapAllowance } from './site-caps.ts'
import { mustYield } from './stage-order.ts'
import { noteSent } from './transfer-times.ts'
import { roomOrWait } from './user-caps.ts'

/** When the tasks are expected to start. If that is binding, the host refuses what it cannot start in time. */
interface Starts {
  waves: Wave[]
  isBinding: boolean
}

export type Proposal =
  /** The host has answered this home's request. */
  | ({ by: 'offer'; round: number } & Starts)
  /** The host has answered another host, which then gave the tasks back. */
  | ({ by: 'referral'; from: Member; round: number } & Starts)
  /** The job names the host and no other, so nobody was asked. */
  | ({ by: 'name' } & Starts)
  /** The host is getting through a bag's tasks, and needs more. */
  | { by: 'top-up' }
  /** The fleet has chosen one of the home's instances, which is the only machine that `shape` fits. */
  | { by: 'fleet'; instance: WorkerId; shape: Shape }

/** How many of the job's tasks may be placed now. */
export function placeable(home: Home, job: Job): number {
  if ((job.predatesBoot && home.bootGrace) || job.placeable === 0 || mustYield(job)) return 0
  return Math.min(job.placeable, leftInInterval(home, job), roomOrWait(home, job))
}

function leftInInterval({ context: { nowMs, settings } }: Home, { bag }: Job): number {
  const { pacing } = settings.bags
  if (!pacing || !bag) return Infinity
  if (nowMs - bag.interval.sinceMs >= pacing.everyMs) bag.interval = { sinceMs: nowMs, placed: 0 }
  return pacing.tasks - bag.interval.placed
}

export function place(home: Home, job: Job, host: Member, tasks: TaskRecord[], proposal: Proposal): void {
  const { effects, settings, neighbours, self, nowMs } = home.context
  if (tasks.length === 0) return
  assert(neighbours.isPermitted(host, job.sites(self)), 'a task goes only to a site that its job may use')
  assert(tasks.every(isPlaceable), 'a task is placed only while no host has it')
  const link = home.linkTo(host)
  const share = job.share(host, nowMs)
  const starts = 'waves' in proposal ? proposal : undefined
  const offer = 'round' in proposal ? proposal : undefined
  const rental = proposal.by === 'fleet' ? proposal : undefined
  const told = { tasks: tasks.length, startMs: starts?.waves[0]?.startMs ?? 0 }
  if (proposal.by === 'offer' || proposal.by === 'name') home.note(job, { type: 'assigned', site: host.name, ...told })
  if (proposal.by === 'referral') home.note(job, { type: 'moved', from: proposal.from.name, to: host.name, ...told })
  job.progress.obstacle = undefined
  // An instance is not one of the site's own machines, so the site's pace and its cap do not apply.
  if (!rental && heldIn(share) === 0) share.activeMs = nowMs
  if (!rental && job.bag) job.bag.interval.placed += tasks.length
  const cap = rental ? undefined : CapAllowance.at(home, job, host)

  const startsMs = starts?.waves.flatMap(({ count, startMs }) => Array<number>(count).fill(startMs)) ?? []
  // A bag takes tasks back to make way for others, so those start again at the end of a queue.
  const keepsAge = !job.bag || proposal.by === 'referral'
  const entries = tasks.map((task, at) => {
    const sent = describeTask(job, task, { number: task.started + 1, allowedMs: cap && (cap.take(task) ?? 1) })
    if (rental) sent.pinned = true
    if (keepsAge && task.queuedMs !== undefined) sent.waitedMs = Math.max(0, nowMs - task.queuedMs)
    else task.queuedMs = nowMs
    return { task, startMs: startsMs[at], sent }
  })
  if (job.kind === 'stage')
    noteSent(home, job, host, [job.inputs.shared, ...entries.map(({ sent }) => sent.inputs ?? [])].flat())

  for (const page of pages(entries, ({ sent }) => taskBytes(sent))) {
    const placement = ++link.record.issued
    for (const { task, startMs, sent } of page) {
      open(home, job, task, {
        host,
        placement,
        number: sent.attempt,
        phase: 'assigned',
        standing: 'current',
        expectedStartMs: startMs === undefined ? undefined : nowMs + startMs,
        allowedMs: sent.allowedMs,
        isRented: rental && true,
        fedTo: rental?.instance,
      })
    }
    const sent = page.map((entry) => entry.sent)
    const message = assignment(home, job, link, placement, sent)
    const promisedMs = starts?.isBinding ? page.at(-1)?.startMs : undefined
    message.offer = offer && { asker: offer.by === 'referral' ? offer.from.id : self.id, round: offer.round }
    message.startWithinMs = promisedMs === undefined ? undefined : settings.casa.toleratedStartMs(promisedMs)
    effects.write({ kind: 'link', record: link.record })
    effects.send(host.id, rental ? { ...message, shape: rental.shape, sites: { only: [self.name] } } : message)
  }
}
