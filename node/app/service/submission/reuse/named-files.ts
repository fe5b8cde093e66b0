/** The files at home that a task names by absolute path. They are not among its inputs, so only their dates tell of a change. */
import { opendir, readFile, stat } from 'node:fs/promises'
import { join, normalize } from 'node:path'
import type { JobSpec } from '../../../../../protocols/job-spec.ts'
import { isWithin } from '../../../../../protocols/mount-rules.ts'
import { getOrAdd } from '../../../../../src/model/collections/multimap.ts'
import { pathsIn } from '../../../../../src/model/jobs/named-paths.ts'
import { LARGEST_PROGRAM_BYTES } from './mentions.ts'

const NOT_THE_JOBS = /^\/((dev|proc|sys|etc|bin|sbin|lib\d*|usr)(\/|$)|((var\/)?tmp\/?)?$)/
const REDIRECTED_OUTPUT = />\|?\s*["']?\/[^\s"';|&)]*/g
/** A larger folder counts as changed. */
const MOST_ENTRIES = 20_000

export class NamedFiles {
  readonly #submittedMs: number
  readonly #endedMs: number
  readonly #changed = new Map<string, Promise<boolean>>()
  readonly #programs = new Set<string>()

  /** The times are the earlier job's. It may itself have written into a folder, which therefore counts from its end. */
  constructor(submittedMs: number, endedMs: number) {
    this.#submittedMs = submittedMs
    this.#endedMs = endedMs
  }

  /** The first that has changed, of those that these texts name. */
  async firstChanged(texts: string[], { software = [] }: JobSpec): Promise<string | undefined> {
    for (const text of texts) {
      for (const written of pathsIn(text.replace(REDIRECTED_OUTPUT, ''))) {
        // Of a pattern, or a path with a variable in it, the folder above counts.
        const path = normalize(written.replace(/[^/]*[$*?[{].*/s, ''))
        if (NOT_THE_JOBS.test(path) || software.some((top) => isWithin(path, top.path))) continue
        if (await getOrAdd(this.#changed, path, () => this.#hasChanged(path).catch(() => true))) return path
      }
    }
    return undefined
  }

  /** Of the files that have been looked at. */
  async *content(): AsyncGenerator<Buffer> {
    for (const path of this.#programs) yield readFile(path).catch(() => Buffer.alloc(0))
  }

  /** Much that looks like a path is none, so what does not exist has not changed. */
  async #hasChanged(path: string): Promise<boolean> {
    const stats = await stat(path).catch(() => undefined)
    if (stats?.isFile() && stats.size <= LARGEST_PROGRAM_BYTES) this.#programs.add(path)
    if (!stats?.isDirectory()) return stats?.isFile() === true && stats.ctimeMs >= this.#submittedMs
    let entries = 0
    for await (const { parentPath, name } of await opendir(path, { recursive: true })) {
      if (++entries > MOST_ENTRIES || (await stat(join(parentPath, name))).ctimeMs > this.#endedMs) return true
    }
    return stats.ctimeMs > this.#endedMs
  }
}
