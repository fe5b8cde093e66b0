/**
 * A site's software: the packs of each tree in the store, and its unpacked copies. The copies, and the packs that guests
 * sent, count towards `storage.softwareCache`. Past that the longest unused go, but none that a queued or running task needs.
 */

import type { Logger } from 'pino'
import type { Blob } from '../../protocols/files.ts'
import type { Sha256, SiteId } from '../../protocols/ids.ts'
import type { Pack, PackedTree } from '../../protocols/software.ts'
import { getOrAdd } from '../../src/model/collections/multimap.ts'
import { removeAbandoned, removeUnpacked, unpackedIn } from '../execution/software/unpacked-trees.ts'
import type { BlobStore } from '../files/blob-store.ts'
import { fetchTree } from '../files/packs/tree-index.ts'
import type { StoredTrees } from '../store/stored-trees.ts'

/** What the cache needs of the site's storage. */
interface Files {
  blobs: BlobStore
  write(transaction: () => void): void
  /** Deletes a file that only guests' finished jobs held. */
  uncache(sha256: Sha256): void
}

interface CacheOptions {
  files: Files
  trees: StoredTrees
  limitBytes: number
  /** Those in which trees are unpacked. */
  folders(): string[]
  log: Logger
}

export class SoftwareCache {
  /** Called once a tree's packs are no longer held. */
  onDropped: (sha256: Sha256) => void = () => {}
  readonly #options: CacheOptions
  /** For each tree, the sites that have been seen to send all of it. That spares each later task a look at every pack. */
  readonly #sentBy = new Map<Sha256, Set<string>>()

  constructor(options: CacheOptions) {
    this.#options = options
  }

  /** Holds the packs for as long as the index is stored. */
  add(tree: PackedTree, packs: Pack[]): void {
    this.#options.files.write(() => this.#options.trees.add(tree, packs, Date.now()))
  }

  /** Resolves once the site has sent all of the tree, now or earlier. Rejects as `fetch` does. */
  async fetch(from: SiteId, tree: PackedTree, fetch: (blobs: Blob[]) => Promise<void>): Promise<void> {
    const sent = JSON.stringify([from, tree])
    if (this.#sentBy.get(tree.sha256)?.has(sent)) return
    const hold = (packs: Pack[]): void => {
      this.add(tree, packs)
      this.trim()
    }
    await fetchTree(tree, { blobs: this.#options.files.blobs, fetch, hold })
    getOrAdd(this.#sentBy, tree.sha256, () => new Set()).add(sent)
  }

  /** A damaged or missing file is fetched again for the next task, or uploaded again with the next job. */
  async check(sha256: Sha256): Promise<void> {
    if (!(await this.#options.files.blobs.verify(sha256).catch(() => false))) this.#sentBy.clear()
  }

  /** Whether the blob is the index or a pack of a tree that `isAllowed`. */
  isPartOf(sha256: Sha256, isAllowed: (tree: Sha256) => boolean): boolean {
    return isAllowed(sha256) || this.#options.trees.withPack(sha256).some(isAllowed)
  }

  isPack(sha256: Sha256): boolean {
    return this.#options.trees.withPack(sha256).length > 0
  }

  /** For any blob that is being deleted. If it is an index, this returns the packs that it held. */
  forget(sha256: Sha256): Sha256[] {
    const { trees } = this.#options
    if (!trees.has(sha256)) return []
    this.#removeCopies(sha256)
    this.#sentBy.delete(sha256)
    this.onDropped(sha256)
    return trees.remove(sha256)
  }

  trim(limitBytes: number = this.#options.limitBytes): void {
    const { trees, folders, files } = this.#options
    const copies = folders().flatMap(unpackedIn)
    const sized = trees.all().map((tree) => {
      const count = Math.max(copies.filter((sha256) => sha256 === tree.sha256).length, Number(tree.isNeeded))
      return { ...tree, bytes: count * tree.unpackedBytes + (tree.isOwn ? 0 : tree.packedBytes) }
    })
    let usedBytes = sized.reduce((sum, { bytes }) => sum + bytes, 0)
    for (const { sha256, bytes, isNeeded, isOwn } of sized) {
      if (usedBytes <= limitBytes) return
      if (isNeeded) continue
      this.#removeCopies(sha256)
      if (!isOwn) files.uncache(sha256)
      usedBytes -= bytes
    }
  }

  /** Removes what a crash or a restore left behind. */
  async sweep(): Promise<void> {
    const { trees, folders } = this.#options
    for (const folder of folders()) {
      for (const sha256 of unpackedIn(folder)) if (!trees.has(sha256)) await removeUnpacked(folder, sha256)
      await removeAbandoned(folder)
    }
  }

  #removeCopies(sha256: Sha256): void {
    const { folders, log } = this.#options
    for (const folder of folders()) {
      removeUnpacked(folder, sha256).catch((err) => log.warn({ err }, 'cannot delete unpacked software'))
    }
  }
}
