/**
 * Which sites hold a workflow's files, besides the home, which holds them all. A host keeps the inputs that it fetched
 * and the outputs that later steps need. It may drop them, and a restart forgets all this, which costs only time.
 */
import type { Blob } from '../../../protocols/files.ts'
import type { Sha256 } from '../../../protocols/ids.ts'

const FILES_KEPT = 100_000
/** A smaller file takes no longer than the message that asks for it. */
const LEAST_BYTES = 16 * 1024
const LATEST_WEIGHT = 1 / 8

export class FileLocations {
  /** For each file and site, from when it is there. */
  readonly #arrivalsMs = new Map<Sha256, Map<string, number>>()
  /** Every file that moves leaves the home, so they share its link. */
  #linkFreeMs = -Infinity
  /** Every output comes home, over the other direction of that link. */
  #linkBackFreeMs = -Infinity
  #outputBytes: number | undefined

  madeAt(site: string, files: Blob[]): void {
    for (const file of files.filter(isBulky)) this.#put(file, site, -Infinity)
  }

  /** How long it would take until all of `files` are at the site. */
  stagingMs(site: string, files: Blob[], nowMs: number, bytesPerMs: number): number {
    let missingBytes = 0
    let lastMs = nowMs
    for (const { sha256, sizeBytes } of files) {
      const arrivalMs = this.#arrivalsMs.get(sha256)?.get(site)
      if (arrivalMs !== undefined) lastMs = Math.max(lastMs, arrivalMs)
      else missingBytes += sizeBytes
    }
    if (missingBytes > 0) lastMs = Math.max(nowMs, this.#linkFreeMs) + missingBytes / bytesPerMs
    return lastMs - nowMs
  }

  sentTo(site: string, files: Blob[], nowMs: number, bytesPerMs: number): void {
    for (const file of files.filter(isBulky)) {
      if (this.#arrivalsMs.get(file.sha256)?.has(site)) continue
      this.#linkFreeMs = Math.max(nowMs, this.#linkFreeMs) + file.sizeBytes / bytesPerMs
      this.#put(file, site, this.#linkFreeMs)
    }
  }

  /** For the outputs of a task that has just ended. */
  noteOutputs(bytes: number, mustTravel: boolean, nowMs: number, bytesPerMs: number): void {
    this.#outputBytes = bytes * LATEST_WEIGHT + (this.#outputBytes ?? bytes) * (1 - LATEST_WEIGHT)
    if (mustTravel) this.#linkBackFreeMs = Math.max(nowMs, this.#linkBackFreeMs) + bytes / bytesPerMs
  }

  /** How long the outputs of a task that ends elsewhere at `endMs` would take to come home, going by the latest. */
  returningMs(endMs: number, bytesPerMs: number): number {
    return Math.max(0, this.#linkBackFreeMs - endMs) + (this.#outputBytes ?? 0) / bytesPerMs
  }

  #put({ sha256 }: Blob, site: string, atMs: number): void {
    const arrivals = this.#arrivalsMs
    arrivals.set(sha256, (arrivals.get(sha256) ?? new Map()).set(site, atMs))
    if (arrivals.size > FILES_KEPT) arrivals.delete(arrivals.keys().next().value as Sha256)
  }
}

export function isBulky({ sizeBytes }: Blob): boolean {
  return sizeBytes >= LEAST_BYTES
}
