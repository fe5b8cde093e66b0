/**
 * A file that reserves disk space for the database, and shrinks when something else fills the disk. It shrinks a little
 * at a time, or whatever filled the disk would take all that is freed. Its last half is kept for emergencies.
 */
import { randomBytes } from 'node:crypto'
import { appendFileSync, statSync, truncateSync } from 'node:fs'
import type { SiteFolder } from '../base/site-folder.ts'
import { freeDiskBytes } from '../files/space-account.ts'

const RESERVE_BYTES = 8 * 2 ** 20
const STEP_BYTES = 256 * 2 ** 10

export class DiskReserve {
  readonly #root: string
  readonly #path: string

  constructor(folder: SiteFolder) {
    this.#root = folder.root
    this.#path = `${folder.database}-ballast`
  }

  /** Grows the file back to its full size, if the disk has plenty of room. */
  restore(): void {
    const lackingBytes = RESERVE_BYTES - this.#sizeBytes()
    if (lackingBytes <= 0 || freeDiskBytes(this.#root) < 4 * RESERVE_BYTES) return
    // Random, so that a compressing file system cannot store it in less.
    appendFileSync(this.#path, randomBytes(lackingBytes))
  }

  /** False if there is no more to give. An `emergency` is a deletion, or the start of a node that could make one. */
  release({ emergency }: { emergency: boolean }): boolean {
    const leastBytes = emergency ? 0 : RESERVE_BYTES / 2
    const sizeBytes = this.#sizeBytes()
    if (sizeBytes <= leastBytes) return false
    truncateSync(this.#path, Math.max(leastBytes, sizeBytes - STEP_BYTES))
    return true
  }

  makeRoomToStart(): void {
    if (freeDiskBytes(this.#root) < STEP_BYTES) this.release({ emergency: true })
  }

  #sizeBytes(): number {
    return statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0
  }
}
