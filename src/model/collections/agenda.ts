/** Things to do later, on a clock that the caller supplies. Entries due at the same time run in the order made. */
import TinyQueue from 'tinyqueue'

const FEW_ENTRIES = 1_000

export interface Timer {
  readonly atMs: number
  cancel(): void
}

class Entry implements Timer {
  readonly atMs: number
  readonly order: number
  action: (() => void) | undefined

  constructor(atMs: number, order: number, action: () => void) {
    this.atMs = atMs
    this.order = order
    this.action = action
  }

  cancel(): void {
    this.action = undefined
  }
}

const inOrder = (a: Entry, b: Entry): number => a.atMs - b.atMs || a.order - b.order

export class Agenda {
  #entries = new TinyQueue<Entry>([], inOrder)
  #made = 0
  #keptAtSweep = 0

  at(atMs: number, action: () => void): Timer {
    const entry = new Entry(atMs, this.#made++, action)
    if (atMs < Infinity) this.#entries.push(entry)
    if (this.#entries.length > 2 * this.#keptAtSweep + FEW_ENTRIES) this.#sweep()
    return entry
  }

  /** Infinity when nothing is planned. */
  get nextMs(): number {
    while (this.#entries.length > 0 && !this.#entries.peek()?.action) this.#entries.pop()
    return this.#entries.peek()?.atMs ?? Infinity
  }

  runNext(): void {
    if (this.nextMs < Infinity) this.#entries.pop()?.action?.()
  }

  /** A far timer that is set anew every second would otherwise leave its cancelled entries here until their time. */
  #sweep(): void {
    const pending = this.#entries.data.filter((entry) => entry.action)
    this.#entries = new TinyQueue(pending, inOrder)
    this.#keptAtSweep = pending.length
  }
}
