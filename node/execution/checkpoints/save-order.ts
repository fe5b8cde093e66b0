/**
 * Learns with which file a program ends a save, for one that waits about as long between its files as between its saves.
 * A save opens with the first file that the attempt wrote, of those that it rewrites. It is over when that one comes next.
 */
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import { isSameVersion, type Survey } from './survey.ts'

/**
 * A write before the program's loop upsets the order. So the order counts only where the pauses that it puts between
 * saves are this long, and at least this part of the one that it puts within a save.
 */
const CREDIBLE = { ms: 50, share: 0.1 }
/** A program that has written this often and rewritten nothing gives each save new names, and has no order to learn. */
const CHANGES_TO_LEARN = 8
const PAUSES_KEPT = 1_000

interface Write {
  path: string
  mtimeMs: number
}

/** What has followed the writes of one file, and how soon, the last time. */
interface Sequels {
  nextSave: number
  sameSave: number
  afterMs: number
}

export class SaveOrder {
  /** How often each file was written, in the order of their first writes. */
  readonly #counts = new Map<string, number>()
  readonly #sequels = new Map<string, Sequels>()
  /** The pauses between two files, until the opening one is known. */
  #pauses: [before: Write, after: Write][] = []
  #last: Write | undefined
  #changes = 0

  /** Whether the program has yet to show one whole round of its saves. */
  get isUnknown(): boolean {
    return this.#sequels.size === 0 && this.#changes < CHANGES_TO_LEARN
  }

  /** Whether more of the same save is to come after the last write. */
  get isMidSave(): boolean {
    const own = this.#sequels.get(this.#last?.path ?? '')
    if (!own || own.sameSave <= own.nextSave) return false
    const leastMs = Math.max(CREDIBLE.ms, CREDIBLE.share * own.afterMs)
    return [...this.#sequels.values()].some(
      ({ nextSave, sameSave, afterMs }) => nextSave >= sameSave && afterMs >= leastMs,
    )
  }

  noteChange(before: Survey, after: Survey): void {
    this.#changes++
    for (const known of [this.#counts, this.#sequels]) {
      for (const path of known.keys()) if (!after.files.has(path)) known.delete(path)
    }
    const writes = [...after.files]
      .flatMap(([path, version]) =>
        isSameVersion(before.files.get(path), version) ? [] : { path, mtimeMs: version.mtimeMs },
      )
      .sort((a, b) => a.mtimeMs - b.mtimeMs)
    for (const write of writes) {
      // A file that changes again with no other between may be in one long write.
      if (write.path !== this.#last?.path) {
        this.#counts.set(write.path, (this.#counts.get(write.path) ?? 0) + 1)
        if (this.#last) this.#pauses.push([this.#last, write])
      }
      this.#last = write
    }
    const [opener] = [...this.#counts].find(([, count]) => count > 1) ?? []
    for (const [earlier, later] of opener === undefined ? [] : this.#pauses) {
      const sequels = getOrAdd(this.#sequels, earlier.path, () => ({ nextSave: 0, sameSave: 0, afterMs: 0 }))
      sequels[later.path === opener ? 'nextSave' : 'sameSave']++
      sequels.afterMs = later.mtimeMs - earlier.mtimeMs
    }
    this.#pauses = opener === undefined ? this.#pauses.slice(-PAUSES_KEPT) : []
  }
}
