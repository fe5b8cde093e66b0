/** Copies a checkpoint out of its task's reach, with the collector of outputs. Whether it is whole is the caller's question. */
import { readdirSync, statSync } from 'node:fs'
import { link, mkdir } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { unlessMissing } from '../../base/errors.ts'
import type { PinnedEntry } from '../../files/pinned-walk.ts'
import { freeBytes } from '../task-files/disk-space.ts'
import { keepCopies, type OutputKeeper } from '../task-files/output-keeper.ts'
import { type Collection, withOutputs } from '../task-files/outputs.ts'
import { removeTree } from '../task-files/remove-tree.ts'
import { isSameVersion, type Survey, type Version, walkFor } from './survey.ts'

/** A copy must leave the task this much room. */
const SPARE_BYTES = 16 * 2 ** 20

export interface CheckpointSource extends Pick<Collection, 'from' | 'seenAs' | 'staged' | 'maxBytes'> {
  paths: string[]
  isTasks: OutputKeeper['isTasks']
}

export interface Copy extends Pick<Checkpoint, 'number' | 'tree'> {
  /** Of each file, as it was copied. */
  versions: Map<string, Version>
}

export class CheckpointCopies {
  readonly #source: CheckpointSource
  readonly #folder: string
  #kept: Copy | undefined

  constructor(source: CheckpointSource, folder: string) {
    this.#source = source
    this.#folder = folder
  }

  /** Throws if there can be no copy, or a file is written while it is copied. `check` runs before each file is read. */
  async make({ files }: Survey, check?: (version: Version) => Promise<void>): Promise<Copy> {
    const { paths, staged, isTasks, ...source } = this.#source
    const number = 1 + Math.max(0, ...this.#numbers())
    const to = this.#pathOf(number)
    await mkdir(to, { recursive: true })
    const versions = new Map<string, Version>()
    const copier = keepCopies(to, isTasks, { signal: AbortSignal.abort() })
    const keep = async (found: PinnedEntry): Promise<string> => {
      const path = String(found.path)
      versions.set(path, found.stats)
      await check?.(found.stats)
      const copy = (await this.#linkIfUnchanged(path, found.stats, to)) ?? (await copier.keep(found))
      if (!isSameVersion(statSync(found.pin), found.stats)) throw new Error(`${path} was being written`)
      return copy
    }
    try {
      const changed = [...files].filter(([path, version]) => !isSameVersion(this.#kept?.versions.get(path), version))
      const bytes = changed.reduce((sum, [, { size }]) => sum + size, 0)
      if (freeBytes(to) < bytes + SPARE_BYTES) throw new Error("the site's disk has no room for a copy")
      const collection = { ...source, staged, patterns: paths, keeper: { isTasks, keep }, walk: walkFor(paths) }
      const { reason, outputs = [], foldersAndLinks = [] } = await withOutputs({ result: 'succeeded' }, collection)
      const tree = [...outputs, ...foldersAndLinks]
      if (reason) throw new Error(reason.replace(/^(cannot collect the )?outputs: /, ''))
      if (outputs.length === 0) throw new Error('it holds no file of the task')
      if (tree.length > LIMITS.checkpointEntries || JSON.stringify(tree).length > LIMITS.checkpointListBytes)
        throw new Error('it has too many files: pack them into an archive')
      return { number, tree, versions }
    } catch (error) {
      await removeTree(to)
      throw error
    }
  }

  /** Deletes all the others. */
  async keep(copy: Copy): Promise<void> {
    this.#kept = copy
    for (const number of this.#numbers()) if (number !== copy.number) await this.discard({ number }).catch(() => {})
  }

  discard({ number }: Pick<Copy, 'number'>): Promise<void> {
    return removeTree(this.#pathOf(number))
  }

  async #linkIfUnchanged(path: string, version: Version, to: string): Promise<string | undefined> {
    if (!this.#kept || !isSameVersion(this.#kept.versions.get(path), version)) return undefined
    const copy = join(to, path)
    await mkdir(dirname(copy), { recursive: true })
    return link(join(this.#pathOf(this.#kept.number), path), copy).then(
      () => copy,
      () => undefined,
    )
  }

  /** A node that follows a batch job may have been restarted, and goes on from the numbers that it finds. */
  #numbers(): number[] {
    return (unlessMissing(() => readdirSync(this.#folder)) ?? []).map(Number).filter(Number.isInteger)
  }

  #pathOf(number: number): string {
    return join(this.#folder, String(number))
  }
}
