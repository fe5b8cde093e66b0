/**
 * A file that only takes up room, and is given up when something else fills the disk.
 * The database can then still record results, and the `delete` that frees more.
 */
import { randomBytes } from 'node:crypto'
import { existsSync, rmSync, writeFileSync } from 'node:fs'
import type { SiteFolder } from '../site-folder.ts'

const BALLAST_BYTES = 8 * 2 ** 20

export class Ballast {
  readonly #path: string

  constructor(folder: SiteFolder) {
    this.#path = `${folder.database}-ballast`
  }

  /** Takes the room again, if the disk has plenty. */
  restore(freeBytes: number): void {
    if (freeBytes < 4 * BALLAST_BYTES || existsSync(this.#path)) return
    try {
      // Random, so that a compressing file system cannot store it in less.
      writeFileSync(this.#path, randomBytes(BALLAST_BYTES))
    } catch {
      this.release()
    }
  }

  /** False if there was none to give up. */
  release(): boolean {
    const existed = existsSync(this.#path)
    rmSync(this.#path, { force: true })
    return existed
  }
}
