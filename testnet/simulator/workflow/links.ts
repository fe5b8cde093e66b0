/** The sites' links. Each carries one file at a time in each direction, and a file crosses to a site once. */
import type { Blob } from '../../../protocols/files.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import type { SimulatedSite } from '../site.ts'

export class Links {
  movedBytes = 0
  readonly #bytesPerMs: number
  readonly #sendingUntilMs = new Map<SimulatedSite, number>()
  readonly #receivingUntilMs = new Map<SimulatedSite, number>()
  readonly #arrivalsMs = new Map<string, number>()

  constructor(bytesPerMs: number) {
    this.#bytesPerMs = bytesPerMs
  }

  /** How long until the last of the files has arrived. */
  transferMs(to: SimulatedSite, from: SimulatedSite, blobs: Blob[]): number {
    const { nowMs } = to.world
    let lastMs = nowMs
    for (const { sha256, sizeBytes } of blobs) {
      const arrivalMs = getOrAdd(this.#arrivalsMs, `${to.position} ${sha256}`, () => this.#send(to, from, sizeBytes))
      lastMs = Math.max(lastMs, arrivalMs)
    }
    return lastMs - nowMs
  }

  #send(to: SimulatedSite, from: SimulatedSite, bytes: number): number {
    const startMs = Math.max(to.world.nowMs, this.#sendingUntilMs.get(from) ?? 0, this.#receivingUntilMs.get(to) ?? 0)
    const endMs = startMs + bytes / this.#bytesPerMs
    this.#sendingUntilMs.set(from, endMs)
    this.#receivingUntilMs.set(to, endMs)
    this.movedBytes += bytes
    return endMs
  }
}
