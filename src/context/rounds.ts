/**
 * A round puts one question to a few sites and gathers their answers for a short time, which is longer if one is far away.
 * Rounds bind nobody, so they are never stored and never sent again.
 */

import type { Member, SiteId } from '../../protocols/ids.ts'
import type { Accept, Decline, Inform, Refusal, Request } from '../../protocols/peer.ts'
import type { Timer } from '../model/collections/agenda.ts'
import { RULES } from '../model/rules.ts'
import { type Bid, freeNow } from '../policy/casa/assign.ts'
import type { Context } from './context.ts'

type Bookkeeping = 'round' | 'oldestRound' | 'asked'
export type Question = Omit<Request, Bookkeeping> | Omit<Inform, Bookkeeping>

export interface Answers {
  round: number
  bids: Bid[]
  declines: (Refusal & { site: Member })[]
}

interface Round {
  answers: Answers
  awaited: Set<SiteId>
  /** Everyone answers a request. An inform is answered only by those with something better. */
  silenceIsAnswer: boolean
  askedMs: number
  /** How many tasks it is about. */
  count: number
  timeout: Timer
  onClose(answers: Answers): void
}

const TIMED_OUT_KEPT = 256

export class Rounds {
  readonly #context: Context
  readonly #open = new Map<number, Round>()
  /** When the latest rounds that timed out began, and who had yet to answer them. */
  readonly #timedOut = new Map<number, Pick<Round, 'askedMs' | 'awaited'>>()
  #next: number

  constructor(context: Context) {
    this.#context = context
    // A late answer to a round from before a restart must not match a new one.
    this.#next = context.random.below(2 ** 40)
  }

  ask(sites: SiteId[], question: Question, onClose: (answers: Answers) => void): void {
    const number = this.#next++
    const round: Round = {
      answers: { round: number, bids: [], declines: [] },
      awaited: new Set(sites),
      silenceIsAnswer: question.type === 'inform',
      askedMs: this.#context.nowMs,
      count: question.count,
      timeout: this.#context.after(RULES.roundMs, () => this.#waitForDistant(round)),
      onClose,
    }
    this.#open.set(number, round)
    const [oldestRound = number] = this.#open.keys()
    const message = Object.assign(question, { round: number, oldestRound, asked: sites.length })
    const { tenancy, renter, project, ...shape } = question.shape
    const anonymous = (tenancy ?? renter ?? project) === undefined ? message : { ...message, shape }
    for (const site of sites) this.#context.effects.send(site, this.#isHome(site, question) ? message : anonymous)
  }

  /** A project, and the rented machines that tasks may use, are only their home's business. */
  #isHome(site: SiteId, question: Question): boolean {
    const { self, neighbours } = this.#context
    return question.type === 'request' ? site === self.id : neighbours.get(site)?.name === question.home
  }

  onAnswer(site: Member, answer: Accept | Decline): void {
    const round = this.#open.get(answer.round)
    if (!round) return this.#onLateAnswer(site.id, answer.round)
    if (!round.awaited.delete(site.id)) return
    if (answer.type === 'accept') round.answers.bids.push({ site, offer: answer.offer })
    else round.answers.declines.push({ site, reason: answer.reason, detail: answer.detail })
    if (this.#hasHeardEnough(round)) this.#close(round)
  }

  onPeerDown(site: SiteId): void {
    for (const round of [...this.#open.values()]) {
      if (round.awaited.delete(site) && this.#hasHeardEnough(round)) this.#close(round)
    }
  }

  /** Its offers so far are void too. */
  onPeerRevoked(site: SiteId): void {
    for (const { answers } of this.#open.values()) answers.bids = answers.bids.filter((bid) => bid.site.id !== site)
    this.onPeerDown(site)
  }

  /** A link may have slowed since it was measured, and then its site must not miss the next round too. */
  #onLateAnswer(site: SiteId, number: number): void {
    const { neighbours, nowMs } = this.#context
    const round = this.#timedOut.get(number)
    if (round?.awaited.delete(site)) neighbours.noteMeasures(site, { roundTripMs: nowMs - round.askedMs })
  }

  #hasHeardEnough({ awaited, answers, silenceIsAnswer, askedMs, count }: Round): boolean {
    const { neighbours, nowMs } = this.#context
    if (awaited.size === 0) return true
    const free = answers.bids.reduce((sum, bid) => sum + freeNow(bid.offer), 0)
    if (silenceIsAnswer) return free > 0
    // No distant site could do better than start them all at once.
    if (free >= count && nowMs >= askedMs + RULES.roundMs) return true
    return answers.bids.length > 0 && [...awaited].every((site) => neighbours.late.has(site))
  }

  #waitForDistant(round: Round): void {
    const { neighbours, nowMs } = this.#context
    const leftMs = round.askedMs + Math.max(...[...round.awaited].map((site) => neighbours.roundMs(site))) - nowMs
    if (leftMs <= 0) this.#timeOut(round)
    else if (this.#hasHeardEnough(round)) this.#close(round)
    else round.timeout = this.#context.after(leftMs, () => this.#timeOut(round))
  }

  #timeOut(round: Round): void {
    if (!round.silenceIsAnswer) for (const site of round.awaited) this.#context.neighbours.late.add(site)
    this.#timedOut.set(round.answers.round, { askedMs: round.askedMs, awaited: round.awaited })
    const [oldest = 0] = this.#timedOut.keys()
    if (this.#timedOut.size > TIMED_OUT_KEPT) this.#timedOut.delete(oldest)
    this.#close(round)
  }

  #close(round: Round): void {
    round.timeout.cancel()
    this.#open.delete(round.answers.round)
    round.onClose(round.answers)
  }
}
