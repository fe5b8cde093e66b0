/**
 * Terminates every instance whose lease is over, whatever its tasks are waiting for. A healthy instance powers itself
 * off at about the same time, but one that has frozen would be billed until somebody noticed.
 */

import { terminate } from './instances/instance-states.ts'
import { replanAfterLoss } from './planning/reviews.ts'
import { type Fleet, type Instance, isWanted, leaseEndMs } from './state/fleet.ts'
import { FLEET_RULES } from './state/rules.ts'

/** Call after leases have been renewed. It sets a timer for when the next lease is due. */
export function endExpiredLeases(fleet: Fleet): void {
  const { nowMs, agenda } = fleet.context
  let nextMs = Infinity
  for (const instance of fleet.instances.values()) {
    if (!isWanted(instance) || instance.record.id === undefined) continue
    const dueMs = noteExpiry(instance, nowMs)
    if (nowMs < dueMs) nextMs = Math.min(nextMs, dueMs)
    else {
      replanAfterLoss(fleet, instance, 'has used up its lease')
      terminate(fleet, instance, "its instance's lease ran out")
    }
  }
  fleet.leaseCheck?.cancel()
  fleet.leaseCheck = agenda.at(nextMs, () => {
    fleet.needsMaintenance = true
  })
}

/**
 * Returns when the instance is next due: the end of its lease, and then the end of the grace after that.
 * The grace counts from now, because this node's clock may have jumped. A listing then has time to correct it.
 */
function noteExpiry(instance: Instance, nowMs: number): number {
  const endMs = leaseEndMs(instance)
  instance.expiredMs = endMs <= nowMs ? (instance.expiredMs ?? nowMs) : undefined
  return instance.expiredMs === undefined ? endMs : instance.expiredMs + FLEET_RULES.leaseGraceMs
}
