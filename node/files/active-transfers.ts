/** The large fetches that go on between this site and others, as their latest chunks show them. */
import type { BlobRequest, FetchProgress } from '../../protocols/files.ts'
import type { JobId, Sha256, SiteId } from '../../protocols/ids.ts'

/** Nobody says that a fetch was given up, so one that has moved nothing for this long is forgotten. */
const IDLE_MS = 10_000
/** A peer chooses its own ids, and must not fill the memory with them. */
const MOST_KEPT = 1_000

export interface ActiveTransfer extends FetchProgress {
  direction: 'in' | 'out'
  peer: SiteId
  job: JobId
  /** The file that its latest chunk was of. */
  sha256: Sha256
  atMs: number
}

export class ActiveTransfers {
  /** The longest idle first. */
  readonly #transfers = new Map<string, ActiveTransfer>()

  noteChunk(direction: ActiveTransfer['direction'], peer: SiteId, { job, sha256, progress }: BlobRequest): void {
    if (!progress) return
    const key = `${direction} ${peer} ${job} ${progress.id}`
    // A small file's chunk can arrive before a large file's that was asked for earlier.
    const doneBytes = Math.max(progress.doneBytes, this.#transfers.get(key)?.doneBytes ?? 0)
    this.#transfers.delete(key)
    this.#transfers.set(key, { ...progress, doneBytes, direction, peer, job, sha256, atMs: performance.now() })
    const [oldest] = this.#transfers.keys()
    if (oldest && this.#transfers.size > MOST_KEPT) this.#transfers.delete(oldest)
  }

  /** Those that have just finished are among them. The most recently active comes last. */
  recent(): ActiveTransfer[] {
    return [...this.#transfers.values()].filter(({ atMs }) => performance.now() - atMs < IDLE_MS)
  }
}
