/** Hands what other sites say and do to the home or the host, whichever it concerns. */

import type { Member, SiteId } from '../protocols/ids.ts'
import type { Check, PeerMessage } from '../protocols/peer.ts'
import { searchAfresh } from './home/placement/search.ts'
import { check, onSignOfLife, recallFrom } from './home/recovery/host-checks.ts'
import { compareNumbers, onRestored } from './home/recovery/restore.ts'
import { noteSilence } from './home/recovery/silence.ts'
import { onReport } from './home/reports.ts'
import type { Home } from './home/state/home.ts'
import { onCheckpointed } from './host/attempts/checkpoints.ts'
import { highestSeen } from './host/attempts/placement-numbers.ts'
import { onCancel, onCheck, onObjective, onSettle, remind } from './host/attempts/reconcile.ts'
import { dropAllOf, onDelete } from './host/deletion.ts'
import { onAssign } from './host/negotiation/assignments.ts'
import { onInform, onRequest } from './host/negotiation/offers.ts'
import { informAfresh, onVacancy } from './host/negotiation/rescheduling.ts'
import { forgetWaiters } from './host/queue/vacancies.ts'
import type { Host } from './host/state/host.ts'

export class Peers {
  readonly #home: Home
  readonly #host: Host
  /** The homes that have said, since this boot, how far this host's numbers go. */
  readonly #checkedBy = new Set<SiteId>()

  constructor(home: Home, host: Host) {
    this.#home = home
    this.#host = host
  }

  onUp(peer: Member, capabilities: readonly string[]): void {
    this.#home.context.neighbours.add(peer, capabilities)
    this.#home.transfers.onPeerUp(peer.id)
    this.#home.deletions.repeat(peer.id)
    const link = this.#home.links.get(peer.id)
    if (link && link.record.issued > 0) check(this.#home, link)
    // Even an empty report tells the peer how far its numbers go here.
    const guest = this.#host.guests.get(peer.id)
    if (guest && highestSeen(guest.record) > 0) remind(this.#host, guest)
    informAfresh(this.#host, peer.id)
    searchAfresh(this.#home)
  }

  onDown(peer: SiteId): void {
    this.#home.context.neighbours.remove(peer)
    const link = this.#home.links.get(peer)
    if (link) noteSilence(this.#home, link, this.#home.context.nowMs)
    forgetWaiters(this.#host, peer)
    this.#home.rounds.onPeerDown(peer)
  }

  onRevoked(peer: SiteId): void {
    this.#home.context.neighbours.remove(peer)
    this.#home.rounds.onPeerRevoked(peer)
    const link = this.#home.links.get(peer)
    if (link) recallFrom(this.#home, link)
    const guest = this.#host.guests.get(peer)
    if (guest) dropAllOf(this.#host, guest)
  }

  onMessage(from: Member, message: PeerMessage): void {
    const home = this.#home
    const host = this.#host
    const link = home.linkTo(from)
    this.#home.context.neighbours.late.delete(from.id)
    onSignOfLife(home, link)
    switch (message.type) {
      case 'request':
        return onRequest(host, from, message)
      case 'inform':
        // To name this site as the home would get past its lending policy.
        if (message.home === this.#home.context.self.name && link.placements.size === 0) return
        return onInform(host, from, message)
      case 'vacancy':
        return onVacancy(host, from, message)
      case 'accept':
        compareNumbers(home, link, message.seen)
        return this.#home.rounds.onAnswer(from, message)
      case 'decline':
        return this.#home.rounds.onAnswer(from, message)
      case 'assign':
        return onAssign(host, from, message)
      case 'report':
        return onReport(home, from, message)
      case 'check':
        this.#noticeRestore(from, message)
        return onCheck(host, from, message)
      case 'cancel':
        return onCancel(host, from, message)
      case 'settle':
        return onSettle(host, from, message)
      case 'checkpointed':
        return onCheckpointed(host, from, message)
      case 'delete':
        return onDelete(host, from, message)
      case 'deleted':
        return home.deletions.onDeleted(from, message.jobs)
      case 'objective':
        return onObjective(host, from, message)
    }
  }

  #noticeRestore(from: Member, { acknowledged }: Check): void {
    const isFirst = !this.#checkedBy.has(from.id)
    this.#checkedBy.add(from.id)
    if (!isFirst || acknowledged <= highestSeen(this.#host.guestOf(from).record)) return
    onRestored(this.#home, `it has acknowledged placements from ${from.name} that its database does not know`, from)
  }
}
