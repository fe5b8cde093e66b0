/** Things to do later, on a clock that the caller supplies. Entries due at the same time run in the order made. */
import TinyQueue from 'tinyqueue'

export interface Timer {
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

export class Agenda {
  readonly #entries = new TinyQueue<Entry>([], (a, b) => a.atMs - b.atMs || a.order - b.order)
  #made = 0

  at(atMs: number, action: () => void): Timer {
    const entry = new Entry(atMs, this.#made++, action)
    if (atMs < Infinity) this.#entries.push(entry)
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
}
