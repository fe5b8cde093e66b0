/** The packed trees whose indexes are in the store: their packs, their sizes, who needs them, and when they were used. */

import type { Sha256, SiteId } from '../../protocols/ids.ts'
import type { Pack, PackedTree } from '../../protocols/software.ts'
import { FileUses } from './file-uses.ts'
import type { Sql } from './sql.ts'

export interface StoredTree extends Pick<PackedTree, 'sha256' | 'packedBytes' | 'unpackedBytes'> {
  usedMs: number
  /** A task that is queued or running here needs it. */
  isNeeded: boolean
  /** A job of this site's own holds its packs. */
  isOwn: boolean
}

export class StoredTrees {
  readonly #sql: Sql
  readonly #uses: FileUses

  constructor(sql: Sql) {
    this.#sql = sql
    this.#uses = new FileUses(sql)
  }

  add({ sha256, packedBytes, unpackedBytes }: PackedTree, packs: Pack[], nowMs: number): void {
    if (this.has(sha256)) return
    this.#sql.transaction(() => {
      this.#sql.run('INSERT INTO trees VALUES (?, ?, ?, ?)', sha256, packedBytes, unpackedBytes, nowMs)
      this.#uses.add(`tree:${sha256}`, packs, nowMs)
    })
  }

  has(sha256: Sha256): boolean {
    return this.#sql.exists('SELECT 1 FROM trees WHERE sha256 = ?', sha256)
  }

  /** Those of these files that are the index of a tree. */
  among(hashes: Sha256[]): Sha256[] {
    return this.#sql.column(
      'SELECT sha256 FROM json_each(?) CROSS JOIN trees ON sha256 = value',
      JSON.stringify(hashes),
    )
  }

  noteUse(trees: PackedTree[], nowMs: number): void {
    for (const { sha256 } of trees) this.#sql.run('UPDATE trees SET used_ms = ? WHERE sha256 = ?', nowMs, sha256)
  }

  packsOf(sha256: Sha256): Sha256[] {
    return this.#sql.column('SELECT sha256 FROM file_uses WHERE holder = ?', `tree:${sha256}`)
  }

  /** The trees that have this pack. */
  withPack(sha256: Sha256): Sha256[] {
    const query = `SELECT substr(holder, length('tree:') + 1) FROM file_uses WHERE sha256 = ? AND holder GLOB 'tree:*'`
    return this.#sql.column(query, sha256)
  }

  /** Returns the packs that it held. */
  remove(sha256: Sha256): Sha256[] {
    return this.#sql.transaction(() => {
      this.#sql.run('DELETE FROM trees WHERE sha256 = ?', sha256)
      return this.#uses.drop(`tree:${sha256}`)
    })
  }

  /** The longest unused first. */
  all(): StoredTree[] {
    const heldBy = (kind: string): string =>
      `EXISTS (SELECT 1 FROM file_uses WHERE sha256 = trees.sha256 AND holder GLOB '${kind}:*')`
    const query = `SELECT sha256, packed_bytes AS packedBytes, unpacked_bytes AS unpackedBytes, used_ms AS usedMs,
                   ${heldBy('placement')} AS isNeeded, ${heldBy('job')} AS isOwn FROM trees ORDER BY used_ms`
    return this.#sql
      .rows<StoredTree>(query)
      .map((tree) => ({ ...tree, isNeeded: Boolean(tree.isNeeded), isOwn: Boolean(tree.isOwn) }))
  }

  senders(): { home: SiteId; sha256: Sha256 }[] {
    return this.#sql.rows('SELECT site AS home, sha256 FROM trees CROSS JOIN file_sources USING (sha256)')
  }
}
