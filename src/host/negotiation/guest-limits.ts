/** How much one home can make a host hold or build, whatever it lends. */
import type { AssignedTask, Refusal, Template } from '../../../protocols/peer.ts'
import { PEER_LIMITS } from '../../../protocols/peer-limits.ts'
import { namesIn, textsOf } from '../../../protocols/placeholders.ts'
import type { Guest, HeldAmount, Placement } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'

const OVERLOADED: Refusal = { reason: 'too-busy', detail: 'holds as much of one site as it can' }

/** Ended attempts count too, as a home that never settles them would pile them up. */
export function sizeRefusal(host: Host, guest: Guest): Refusal | undefined {
  if (host.isOwn(guest) || (guest.heldAtMost && fits(guest.heldAtMost))) return undefined
  guest.heldAtMost = { attempts: 0, bytes: 0 }
  for (const placement of guest.placements.values()) countHeld(placement)
  return fits(guest.heldAtMost) ? undefined : OVERLOADED
}

export function countHeld(placement: Placement): void {
  const { guest, record, attempts } = placement
  if (!guest.heldAtMost) return
  placement.bytes ??= JSON.stringify([record, Array.from(attempts.values(), ({ record }) => record.task)]).length
  guest.heldAtMost.attempts += attempts.size
  guest.heldAtMost.bytes += placement.bytes
}

function fits({ attempts, bytes }: HeldAmount): boolean {
  return attempts < PEER_LIMITS.attemptsHeld && bytes < PEER_LIMITS.assignedBytes
}

/** Measures a task's command, variables and output patterns as they would be once filled in, without building them. */
export function measureFilled(template: Template): (task: AssignedTask) => number {
  const uses = new Map<string, number>()
  let length = 0
  for (const text of textsOf(template)) {
    length += text.length
    for (const name of namesIn(text)) uses.set(name, (uses.get(name) ?? 0) + 1)
  }
  // Every parameter is a variable too.
  const copies = (name: string): number => 1 + (uses.get(name) ?? 0)
  return ({ parameters = {} }) =>
    Object.entries(parameters).reduce((sum, [name, value]) => sum + (name.length + value.length) * copies(name), length)
}
