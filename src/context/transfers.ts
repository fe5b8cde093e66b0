/** Files on their way here. A transfer is tried again until it succeeds, fails for good, or is no longer wanted. */

import type { SiteId } from '../../protocols/ids.ts'
import type { Timer } from '../model/collections/agenda.ts'
import type { FetchRequest } from '../model/effects.ts'
import type { TransferFailure } from '../model/events.ts'
import { RULES } from '../model/rules.ts'
import type { Context } from './context.ts'

export interface Transfer extends FetchRequest {
  onArrived(): void
  onUnavailable(message: string): void
  /** This site has no room for the files. Unless the transfer is cancelled, it is tried again. */
  onNoSpace(message: string): void
}

interface Underway extends Transfer {
  retryMs: number
  /** Set while it waits for another try. */
  retry?: Timer
}

export class Transfers {
  readonly #context: Context
  readonly #underway = new Map<number, Underway>()
  #tickets = 0

  constructor(context: Context) {
    this.#context = context
  }

  /** Returns the ticket with which to cancel it. */
  start(transfer: Transfer): number {
    const ticket = ++this.#tickets
    const underway = { ...transfer, retryMs: RULES.firstTransferRetryMs }
    this.#underway.set(ticket, underway)
    this.#try(ticket, underway)
    return ticket
  }

  cancel(ticket: number | undefined): void {
    const transfer = ticket === undefined ? undefined : this.#underway.get(ticket)
    if (ticket === undefined || !transfer) return
    this.#underway.delete(ticket)
    if (transfer.retry) transfer.retry.cancel()
    else this.#context.effects.actions.push({ type: 'abort-fetch', ticket })
  }

  onFetched(ticket: number, failure: TransferFailure | undefined): void {
    const transfer = this.#underway.get(ticket)
    if (!transfer) return
    if (failure && failure.kind !== 'unavailable') {
      transfer.retry = this.#context.after(transfer.retryMs, () => this.#try(ticket, transfer))
      transfer.retryMs = Math.min(2 * transfer.retryMs, RULES.longestTransferRetryMs)
      if (failure.kind === 'no-space') transfer.onNoSpace(failure.message)
      return
    }
    this.#underway.delete(ticket)
    if (failure) transfer.onUnavailable(failure.message)
    else transfer.onArrived()
  }

  onPeerUp(peer: SiteId): void {
    for (const [ticket, transfer] of this.#underway) {
      if (transfer.from === peer && transfer.retry) this.#try(ticket, transfer)
    }
  }

  #try(ticket: number, transfer: Underway): void {
    transfer.retry?.cancel()
    transfer.retry = undefined
    const { from, job, blobs, trees, areInputs, secretsOf } = transfer
    this.#context.effects.actions.push({ type: 'fetch', ticket, from, job, blobs, trees, areInputs, secretsOf })
  }
}
