/** Which of a job's input files each task gets. */
import type { TreeEntry } from '../../../protocols/files.ts'
import type { Sha256 } from '../../../protocols/ids.ts'
import type { SpecInput } from '../../../protocols/job-fields.ts'
import { append, getOrAdd } from '../collections/multimap.ts'
import type { NeededFile } from './needed-files.ts'
import { fillIn, type Parameters } from './parameters.ts'

export class JobInputs {
  /** What every task gets. */
  readonly shared: TreeEntry[]
  readonly sharedBytes: number
  /** For each pattern, its files under every name that it could come to: their own, and their folders'. */
  readonly #byPattern = new Map<string, Map<string, TreeEntry[]>>()
  readonly #byIndex = new Map<number, TreeEntry[]>()
  readonly #files: NeededFile[]
  #hashes: Set<Sha256> | undefined

  constructor(inputs: NeededFile[]) {
    const files = inputs.map(({ pattern, indexes, ...file }) => ({ pattern, indexes, file }))
    this.#files = inputs
    this.shared = distinct(
      files.flatMap(({ pattern, indexes, file }) => (pattern === undefined && !indexes ? [file] : [])),
    )
    const sharedPaths = new Set(this.shared.map((file) => file.path))
    for (const { pattern, indexes = [], file } of files) {
      if (sharedPaths.has(file.path)) continue
      if (pattern !== undefined) this.#register(pattern, file)
      for (const index of indexes) append(this.#byIndex, index, file)
    }
    this.sharedBytes = this.shared.reduce((sum, file) => sum + file.sizeBytes, 0)
  }

  get differByTask(): boolean {
    return this.#byPattern.size + this.#byIndex.size > 0
  }

  has(sha256: Sha256): boolean {
    this.#hashes ??= new Set(this.#files.map((file) => file.sha256))
    return this.#hashes.has(sha256)
  }

  /** What one task gets besides. */
  ownOf(index: number, parameters: Parameters | undefined): TreeEntry[] {
    const named = [...this.#byPattern].flatMap(
      ([pattern, files]) => files.get(partsOf(fillIn(pattern, index, parameters)).join('/')) ?? [],
    )
    return distinct([...named, ...(this.#byIndex.get(index) ?? [])])
  }

  #register(pattern: string, file: TreeEntry): void {
    const files = getOrAdd(this.#byPattern, pattern, () => new Map())
    const parts = partsOf(file.path)
    for (let length = 1; length <= parts.length; length++) append(files, parts.slice(0, length).join('/'), file)
  }
}

export function sized(inputs: SpecInput[], bytes: Record<Sha256, number>): NeededFile[] {
  return inputs.map((input) => ({ ...input, sizeBytes: bytes[input.sha256] ?? 0 }))
}

function partsOf(path: string): string[] {
  return path.split('/').filter((part) => part !== '' && part !== '.')
}

function distinct(files: TreeEntry[]): TreeEntry[] {
  return [...new Map(files.map((file) => [file.path, file])).values()]
}
