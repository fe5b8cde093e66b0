/** Tasks that a host gave back unstarted: refused on arrival, or released because another site can start them sooner. */

import type { Member } from '../../../protocols/ids.ts'
import type { Referral, Refusal } from '../../../protocols/peer.ts'
import { PEER_LIMITS } from '../../../protocols/peer-limits.ts'
import { append } from '../../model/collections/multimap.ts'
import type { TaskRecord } from '../../model/records/home.ts'
import { RULES } from '../../model/rules.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import { isPlaceable } from '../state/task-states.ts'
import { isUnstartableAt } from '../state/waiting-tasks.ts'
import { allowance } from './failing-hosts.ts'
import { headroom } from './objectives.ts'
import { place, placeable } from './place.ts'
import { rest } from './search.ts'
import { CapAllowance } from './site-caps.ts'

export interface Returned {
  job: Job
  task: TaskRecord
  reason?: string
  refusal?: Refusal
  referral?: Referral
}

/** Takes all that one report gave back, so that tasks which go the same way go together. */
export function placeAgain(home: Home, from: Member, returned: Returned[]): void {
  const groups = new Map<string, Returned[]>()
  for (const item of returned) {
    const { job, refusal, referral } = item
    append(groups, `${job.record.id} ${refusal?.detail} ${referral?.site} ${referral?.round}`, item)
  }
  for (const group of groups.values()) {
    const { job, refusal, referral } = group[0] as Returned
    job.share(from, home.context.nowMs).needsTopUp = false
    if (refusal) refused(home, job, from, refusal, group.length)
    else if (!referral || !move(home, job, from, referral, group)) released(home, job, from, group)
  }
}

function refused(home: Home, job: Job, from: Member, { reason, detail }: Refusal, tasks: number): void {
  if (reason === 'stopped') job.share(from, home.context.nowMs).stoppedMs = home.context.nowMs
  home.note(job, { type: 'refused', site: from.name, tasks, detail })
  // A site that keeps offering and then refusing would keep the job asking at full speed.
  if (++job.search.refusals <= 2 * RULES.refusalsBeforeSettling) home.wake(job)
  else rest(home, job)
}

/** Follows the host's referral, if the job allows that site. */
function move(home: Home, job: Job, from: Member, { site, round, startMs }: Referral, group: Returned[]): boolean {
  const { self, neighbours } = home.context
  const to = site === self.id ? self : neighbours.get(site)
  const tasks = group.map(({ task }) => task).filter(isPlaceable)
  if (site === from.id || (to && !neighbours.isPermitted(to, job.sites(self)))) return false
  if (!to || !home.linkTo(to).confirmed) {
    if (job.search.leads.length < PEER_LIMITS.leads) job.search.leads.push(site)
    return false
  }
  const share = job.shares.get(to.id)
  const room = Math.min(placeable(home, job), allowance(home, job, share), share ? headroom(share) : Infinity)
  if (tasks.length === 0 || tasks.length > room || tasks.some((task) => isUnstartableAt(task, to))) return false
  const capAllowance = CapAllowance.at(home, job, to)
  if (capAllowance && tasks.some((task) => capAllowance.take(task) === undefined)) return false

  const waves = group.map(({ referral }) => ({ count: 1, startMs: referral?.startMs ?? startMs }))
  place(home, job, to, tasks, { by: 'referral', from, round, waves, isBinding: true })
  return true
}

function released(home: Home, job: Job, from: Member, group: Returned[]): void {
  home.note(job, {
    type: 'released',
    site: from.name,
    tasks: group.length,
    reason: group[0]?.reason ?? 'it never had them',
  })
  home.wake(job)
}
