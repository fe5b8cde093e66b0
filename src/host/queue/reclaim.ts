/**
 * Gives a site its machines back. Once its own task has waited `reclaimAfter`, guests that take checkpoints are moved,
 * and only as many as make room for it. Other guests would lose all their work, and are left to finish.
 */
import { formatDuration } from '../../../protocols/units.ts'
import { copyOf, give, take, timesFitting } from '../../policy/estimates/room.ts'
import { evict } from '../attempts/attempt-states.ts'
import { type Attempt, takesCheckpoints } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'
import type { Pool } from '../state/pool.ts'

/** A turn looks at no more of the queue. The rest is seen to as these start. */
const WAITERS_PER_TURN = 256

/** Call once all that can start has. */
export function reclaim(host: Host): void {
  const { context, queue, lent } = host
  const { reclaimAfterMs } = context.settings.lending
  host.reclaiming?.cancel()
  if (reclaimAfterMs === undefined || lent.cpus === 0 || queue.size === 0) return
  const reason = `the site's own work has waited ${formatDuration(reclaimAfterMs / 1000)} for its machines`
  let rooms: PoolRoom[] | undefined
  let nextMs = Infinity
  let left = WAITERS_PER_TURN
  for (const { placement } of queue.inTurn()) {
    if (left-- === 0) break
    if (placement.isGuest) continue
    rooms ??= [...host.pools.values()].filter((pool) => pool.connected && hasMovableGuest(pool)).map(roomOf)
    if (rooms.length === 0) return
    const dueMs = placement.record.acceptedMs + reclaimAfterMs
    if (dueMs > context.nowMs) {
      nextMs = Math.min(nextMs, dueMs)
      continue
    }
    const [best] = rooms
      .filter(({ pool }) => pool.takes(placement, context.nowMs))
      .flatMap((room) => {
        const leavers = guestsInTheWay(room, placement.need)
        return leavers ? [{ room, leavers }] : []
      })
      .sort((a, b) => a.leavers.length - b.leavers.length)
    if (!best) continue
    for (const guest of best.leavers) {
      give(best.room.free, guest.placement.need)
      evict(host, guest, reason)
    }
    best.room.movable = best.room.movable.filter((guest) => !best.leavers.includes(guest))
    take(best.room.free, placement.need)
  }
  if (nextMs < Infinity) host.reclaiming = context.agenda.at(nextMs, () => host.reviewQueue())
}

interface PoolRoom {
  pool: Pool
  /** With what the attempts hold that are being stopped already. */
  free: Pool['free']
  /** The latest to start come first. */
  movable: Attempt[]
}

const isMovable = (attempt: Attempt): boolean => attempt.placement.isGuest && takesCheckpoints(attempt)

function hasMovableGuest({ occupants }: Pool): boolean {
  return occupants.some(({ attempt }) => isMovable(attempt))
}

function roomOf(pool: Pool): PoolRoom {
  const room: PoolRoom = { pool, free: copyOf(pool.free), movable: [] }
  for (const { attempt, need } of pool.occupants.toSorted((a, b) => b.startedMs - a.startedMs)) {
    const { state } = attempt.record
    if ('cancelled' in state && state.cancelled) give(room.free, need)
    else if (isMovable(attempt)) room.movable.push(attempt)
  }
  return room
}

/** Undefined if even all of them would not make room. One that holds nothing of what is lacking may stay. */
function guestsInTheWay({ free, movable }: PoolRoom, need: Pool['free']): Attempt[] | undefined {
  const room = copyOf(free)
  const leavers: Attempt[] = []
  for (const guest of movable) {
    if (timesFitting(need, room) >= 1) break
    give(room, guest.placement.need)
    leavers.push(guest)
  }
  if (timesFitting(need, room) < 1) return undefined
  return leavers.filter(({ placement }) => {
    take(room, placement.need)
    if (timesFitting(need, room) >= 1) return false
    give(room, placement.need)
    return true
  })
}
