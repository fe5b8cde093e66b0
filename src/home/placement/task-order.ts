/**
 * Which of a job's tasks go to a host. Those that were placed before come first. Given sizes, fast hosts get the
 * largest and slow ones the smallest, so that the last tasks to start are short wherever they run.
 */
import type { Member } from '../../../protocols/ids.ts'
import type { TaskRecord } from '../../model/records/home.ts'
import { runMsAt } from '../../policy/objectives/pace.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import { refresh } from '../state/task-states.ts'
import { isDisplacedTo, isUnstartableAt } from '../state/waiting-tasks.ts'
import { CapAllowance } from './site-caps.ts'

/** Sizes are compared among this many tasks at a time, so that memory still follows the work in flight. */
const SORTED_AT_ONCE = 1_000
/** A resource is slow if a task takes this many times as long there as elsewhere. */
export const SLOW_FACTOR = 1.5

/** Up to `count` that the host's cap has room for. With `heedsAvoid`, none that would rather avoid that host. */
export function nextTasks(home: Home, job: Job, count: number, host: Member, heedsAvoid = true): TaskRecord[] {
  if (count <= 0) return []
  const capAllowance = CapAllowance.at(home, job, host)
  const candidates = job.sizes
    ? bySize(home, job, count, isSlow(home, job, host) ? 'smallest' : 'largest')
        .filter((task) => !(heedsAvoid && task.avoid === host.id) && !isUnstartableAt(task, host))
        .sort((a, b) => Number(isDisplacedTo(b, host)) - Number(isDisplacedTo(a, host)))
    : job.waiting.pick(capAllowance ? Infinity : count, host, heedsAvoid)
  const tasks: TaskRecord[] = []
  const hasRoom = (task?: TaskRecord): boolean =>
    tasks.length < count && (!capAllowance || capAllowance.take(task) !== undefined)
  for (const task of candidates) if (hasRoom(task)) tasks.push(task)
  while (!job.sizes && untouchedFor(job, host) > 0 && hasRoom()) tasks.push(job.touchNext())
  return tasks
}

/** A host that cannot start tasks gives them back at once. Unchecked, it would bring all of a large job into memory. */
export function untouchedFor(job: Job, host: Member): number {
  const hasTurnedDownMany =
    job.waiting.unstartable.size >= SORTED_AT_ONCE && job.waiting.notFor(host, false) >= SORTED_AT_ONCE
  return hasTurnedDownMany ? 0 : job.untouched
}

/** The tasks that could be placed next, at least `count` if there are so many, with the one to go first at the front. */
export function bySize(home: Home, job: Job, count: number, first: 'largest' | 'smallest'): TaskRecord[] {
  const wanted = Math.max(count, job.sizes ? SORTED_AT_ONCE : 0)
  while (job.waiting.size < wanted && job.untouched > 0) refresh(home, job, job.touchNext())
  const sign = first === 'largest' ? -1 : 1
  return Array.from(job.waiting, (task) => ({ task, key: sign * job.sizeOf(task.task) }))
    .sort((a, b) => a.key - b.key)
    .map(({ task }) => task)
}

/** A host that will start nothing for a long while counts as slow too, as a large task would be left for last there. */
function isSlow(home: Home, { bag, shares, caps, meanRunMs = 0 }: Job, host: Member): boolean {
  const own = shares.get(host.id)
  if (own?.tally.running === 0 && own.offeredStartMs - home.context.nowMs > meanRunMs) return true
  const runMs = (site: string): number => (bag && runMsAt(bag.paces, site, home.context.nowMs)) ?? 0
  const others = [...shares.values()].filter((share) => share.width > 0 && !caps.reachedAt.has(share.host.name))
  return others.some((share) => SLOW_FACTOR * runMs(share.host.name) < runMs(host.name))
}
