/** Asks the core what a job would cost and how long it would take, and waits for the answer. */
import { EventEmitter, once } from 'node:events'
import type { Action } from '../../src/model/effects.ts'
import type { JobRecord } from '../../src/model/records/home.ts'
import { ActionError } from '../base/errors.ts'
import type { Driver } from './driver.ts'

/** A round of offers ends far sooner by itself. Only a core that was booted again never answers. */
const ANSWER_MS = 20_000

type Quoted = Extract<Action, { type: 'quoted' }>

export class Quotes {
  readonly #driver: Pick<Driver, 'dispatch'>
  readonly #answers = new EventEmitter()
  #lastTicket = 0

  constructor(driver: Pick<Driver, 'dispatch'>) {
    this.#driver = driver
  }

  async ask(job: JobRecord, signal: AbortSignal): Promise<Quoted['quote']> {
    const ticket = ++this.#lastTicket
    const late = new AbortController()
    const timer = setTimeout(() => late.abort(), ANSWER_MS)
    const answer = once(this.#answers, String(ticket), { signal: AbortSignal.any([signal, late.signal]) })
    this.#driver.dispatch({ type: 'quote', ticket, job })
    try {
      return (await answer)[0]
    } catch {
      throw new ActionError("the scheduler made no plan in time: try again; the node's log may have the cause")
    } finally {
      clearTimeout(timer)
    }
  }

  answer({ ticket, quote }: Quoted): void {
    this.#answers.emit(String(ticket), quote)
  }
}
