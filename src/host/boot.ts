/** Brings a host back from its stored records. Attempts on workers are taken up when those say hello. */
import type { Snapshot } from '../model/effects.ts'
import { holderOf } from '../model/records/host.ts'
import { RULES } from '../model/rules.ts'
import { holdAttempt, holdPlacement } from './attempts/attempt-states.ts'
import { confirm, remindLater } from './attempts/reconcile.ts'
import { stage } from './negotiation/assignments.ts'
import { limitWait } from './queue/lending.ts'
import { attemptsOf } from './state/attempt.ts'
import type { Host } from './state/host.ts'
import { awaitWorker } from './workers.ts'

export function bootHost(host: Host, snapshot: Snapshot): void {
  host.record = snapshot.host ?? host.record
  for (const record of snapshot.guests) host.addGuest(record)
  for (const tree of snapshot.software ?? []) {
    const home = host.guests.get(tree.home)?.record.home
    if (home) host.software.add(home.name, [tree])
  }
  for (const record of snapshot.placements) {
    const guest = host.guests.get(record.home)
    if (guest) limitWait(host, holdPlacement(host, guest, record))
  }
  for (const record of snapshot.attempts) {
    const placement = host.guests.get(record.home)?.placements.get(record.placement)
    if (placement) holdAttempt(host, placement, record)
    // The database loses its own mark after this turn, and a worker may not say hello until after another restart.
    if (snapshot.restored) {
      record.restored = true
      host.context.effects.write({ kind: 'attempt', record })
    }
    const holder = holderOf(record.state)
    if (holder) awaitWorker(host, holder.worker)
  }
  for (const guest of host.guests.values()) {
    if (host.isOwn(guest) || guest.placements.size === 0) continue
    for (const placement of guest.placements.values()) stage(host, placement)
    remindLater(host, guest)
    // While this site was away the home may have given these to another, so it gets a moment to say so.
    for (const attempt of attemptsOf(guest)) attempt.unconfirmed = true
    host.context.after(RULES.bootGraceMs, () => {
      for (const attempt of attemptsOf(guest)) confirm(host, attempt)
    })
  }
}
