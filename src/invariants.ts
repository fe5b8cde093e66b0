/**
 * What holds between two turns. Checking it all takes as long as there is work in flight, so the fault simulator does
 * that after every turn, and a node asserts only what each change can check for itself.
 */

import type { Amounts } from '../protocols/worker.ts'
import { isPaidFor } from './fleet/budget/ledger.ts'
import type { Fleet } from './fleet/state/fleet.ts'
import type { HomeAccess } from './home/fleet-access.ts'
import { currentAttempt, isPlaceable } from './home/state/task-states.ts'
import { hasSeen } from './host/attempts/placement-numbers.ts'
import type { HostAccess } from './host/fleet-access.ts'
import { assert } from './model/assert.ts'
import { hasEnded } from './model/records/home.ts'

export function assertHome(home: HomeAccess['view']): void {
  let open = 0
  for (const job of home.jobs.values()) {
    const { counts } = job.progress
    const tasks = [...job.tasks.values()]
    const total = Object.values(counts).reduce((sum, count) => sum + count)
    assert(total === job.list.count, 'every task is counted in exactly one state')
    for (const state of ['queued', 'running'] as const)
      assert(tasks.filter((task) => task.state === state).length === counts[state], 'tasks in flight are in memory')
    assert(tasks.filter(isPlaceable).length === job.waiting.size, 'every task that could be placed is waiting to be')
    for (const task of tasks) {
      const isOut = task.state === 'queued' || task.state === 'running'
      const isBusy = currentAttempt(task) !== undefined || (task.delivery !== undefined && !hasEnded(task.state))
      assert(isOut === isBusy, "a task's state follows from its current attempt")
      for (const attempt of task.open) {
        const link = home.links.get(attempt.host.id)
        assert(
          link?.placements.get(attempt.placement)?.get(task.task)?.attempt === attempt,
          'open attempts are indexed',
        )
        assert(attempt.placement <= link.record.issued, 'no placement number is used before it is issued')
        open++
      }
    }
  }
  const indexed = [...home.links.values()].flatMap(({ placements }) => [...placements.values()])
  assert(indexed.reduce((sum, { size }) => sum + size, 0) === open, 'no closed attempt is indexed')
}

export function assertHost(host: HostAccess['view']): void {
  const attempts = [...host.attempts.values()]
  const queued = attempts.filter(({ record }) => record.state.phase === 'queued')
  assert(queued.length === host.queue.size, 'the queue holds the queued attempts, and no others')
  const lent = attempts.filter(({ record, placement }) => placement.isGuest && 'worker' in record.state)
  assert(cpusOf(lent.map(({ placement }) => placement)) === host.lent.cpus, 'what is lent is what guests hold')
  for (const { record, placement } of attempts)
    assert(hasSeen(placement.guest.record, record.placement), "a held attempt's placement number is used up")
  for (const { capacity, free, occupants, others } of host.pools.values())
    assert(capacity.cpus - free.cpus === cpusOf([...occupants, ...others]), "a worker's CPUs are free or occupied")
}

export function assertFleet({ instances }: Fleet): void {
  for (const { record } of instances.values()) {
    assert(record.phase !== 'ended', 'an instance that has ended is forgotten')
    assert(record.charges.length === 0 || isPaidFor(record), "an instance's whole lease is committed")
  }
}

function cpusOf(holders: { need: Amounts }[]): number {
  return holders.reduce((sum, { need }) => sum + need.cpus, 0)
}
