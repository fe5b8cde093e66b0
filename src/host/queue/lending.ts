/** The bounds on what guests get: how much at once, how long they wait, and nothing while the site is drained. */
import { formatDuration } from '../../../protocols/units.ts'
import { type Room, take } from '../../policy/estimates/room.ts'
import { evict, release } from '../attempts/attempt-states.ts'
import { attemptsOf, type Placement, takesCheckpoints } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'

/** What guests may hold at once. Undefined where only the machines bound that. */
export function lendable(host: Host): Room | undefined {
  const { lending } = host.context.settings
  const { maxCpus = Infinity } = lending
  // A site that lends no GPU refuses such tasks outright, and so has none to count.
  const maxGpus = lending.maxGpus || Infinity
  return maxCpus < Infinity || maxGpus < Infinity ? { cpus: maxCpus, memoryMiB: Infinity, gpus: maxGpus } : undefined
}

/** What the running guests leave of that. */
export function stillLendable(host: Host): Room | undefined {
  const room = lendable(host)
  if (room) take(room, host.lent)
  return room
}

/** The same, less what waits in batch systems, as those may start it at any moment. */
export function surelyLendable(host: Host): Room | undefined {
  const room = stillLendable(host)
  if (!room) return undefined
  for (const { lodged } of host.pools.values()) {
    for (const { placement } of lodged) if (placement.isGuest) take(room, placement.need)
  }
  return room
}

export function limitWait(host: Host, placement: Placement): void {
  const { maxWaitMs } = host.context.settings.lending
  if (maxWaitMs === undefined || !placement.isGuest) return
  const reason = `the site keeps a guest's task waiting for at most ${formatDuration(maxWaitMs / 1000)}`
  placement.waitLimit = host.context.agenda.at(placement.record.acceptedMs + maxWaitMs, () => {
    for (const attempt of placement.attempts.values()) release(host, attempt, reason)
  })
}

/** Waiting guests go home, and with `all` the site's own tasks too. Running ones finish, unless they take checkpoints or it must be `now`. */
export function drain(host: Host, { now, all }: { now: boolean; all?: boolean }): void {
  host.change({ drained: true, drainedAll: host.record.drainedAll || all })
  host.remoteWaiters.clear()
  for (const guest of host.guests.values()) {
    if (host.isOwn(guest) && !all) continue
    for (const attempt of attemptsOf(guest)) {
      const giveBack = now || takesCheckpoints(attempt) ? evict : release
      giveBack(host, attempt, 'the site was drained')
    }
  }
}

export function resume(host: Host): void {
  host.change({ drained: false, drainedAll: undefined })
}
