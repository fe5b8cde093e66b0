/** The folders that travel for a job, which of their entries do, and the other paths under which each is known. */
import { join } from 'node:path'
import { isWithin } from '../../../protocols/mount-rules.ts'
import { realPathOf } from '../../base/optional-files.ts'

/** Whether an entry travels, by its path inside the folder. It is asked only if the folders above the entry do. */
export type Filter = (path: string) => boolean

export interface SelectedFolder {
  /** Its path, free of links. */
  root: string
  /** Absent if all of it travels. */
  takes?: Filter
  /** The root of the folder that the user named, for whose sake this one travels. */
  owner: string
  /** What it is to that folder, for submit's remark. The named folder itself has none. */
  role?: string
  /** It is a user's own code, and what `takes` says follows from that code. */
  isEdited?: boolean
}

export class Selection {
  readonly #folders = new Map<string, SelectedFolder>()
  /** From a path with a link in it, to the real one. */
  readonly #spellings = new Map<string, string>()

  get folders(): SelectedFolder[] {
    return [...this.#folders.values()]
  }

  /** A folder that is added twice travels once, with all that either wants of it. */
  add(path: string, { takes, owner, role, isEdited }: Omit<SelectedFolder, 'root'>): void {
    const root = realPathOf(path)
    if (root === undefined) return
    this.addSpelling(path)
    const known = this.#folders.get(root)
    if (known) {
      known.isEdited ||= isEdited
      const earlier = known.takes
      known.takes = earlier && takes && ((path): boolean => earlier(path) || takes(path))
    } else if (root === owner || !this.folders.some((outer) => !outer.takes && isWithin(root, outer.root))) {
      this.#folders.set(root, { root, takes, owner, role, isEdited })
    }
  }

  addSpelling(path: string): void {
    const real = realPathOf(path)
    if (real !== undefined && real !== path) this.#spellings.set(path, real)
  }

  isRoot(path: string): boolean {
    return this.#folders.has(path)
  }

  /** `real` is free of links. */
  travels(real: string): boolean {
    return this.folders.some(({ root, takes }) => {
      if (!isWithin(real, root)) return false
      if (!takes || real === root) return true
      const parts = real.slice(root.length + 1).split('/')
      return parts.every((_, at) => takes(parts.slice(0, at + 1).join('/')))
    })
  }

  /** Where a task must find the folder. A link that lies in what travels is there for it anyway. */
  pathsOf(root: string): string[] {
    const others = [...this.#spellings].flatMap(([path, real]) =>
      isWithin(root, real) && !this.#linkTravels(path) ? join(path, root.slice(real.length)) : [],
    )
    return [...new Set([root, ...others])]
  }

  #linkTravels(path: string): boolean {
    let link = ''
    for (const part of path.split('/').slice(1)) {
      link += `/${part}`
      if (realPathOf(link) !== link) break
    }
    return this.travels(link)
  }
}
