/**
 * The software that this host has, or is fetching, from each home. What one home sent does not count for another, so
 * an offer tells nobody what others run here.
 */

import type { Sha256 } from '../../../protocols/ids.ts'
import { getOrAdd } from '../../model/collections/multimap.ts'
import { digest } from '../../model/digest.ts'
import type { Demand } from '../../policy/estimates/backfill.ts'

export class HeldSoftware {
  /** For each tree's key, the names of the homes that sent it. */
  readonly #homes = new Map<number, Set<string>>()

  add(home: string, trees: { sha256: Sha256 }[]): void {
    for (const { sha256 } of trees) getOrAdd(this.#homes, digest(sha256), () => new Set()).add(home)
  }

  drop(sha256: Sha256): void {
    this.#homes.delete(digest(sha256))
  }

  /** How much would have to come from the task's home before it could start. */
  lackingBytes({ shape: { trees = [] }, home, isGuest }: Demand): number {
    const lacking = isGuest ? trees.filter(({ key }) => !this.#homes.get(key)?.has(home)) : []
    return lacking.reduce((sum, tree) => sum + tree.packedBytes, 0)
  }
}
