/** Which of the files that a task left belong to each of its outputs. */

import type { TreeEntry } from '../../../protocols/files.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import type { TesOutput } from '../../../protocols/tes.ts'
import { isPattern, plainPath } from '../../../protocols/tes-paths.ts'
import {
  barePath,
  isFolder,
  isInsidePath,
  isLink,
  MOST_LINKS,
  targetOf,
  withFoldersAbove,
} from '../../../protocols/tree.ts'
import { append } from '../../../src/model/collections/multimap.ts'
import { InputError } from '../../base/errors.ts'
import { globMatcher } from '../../base/glob-matcher.ts'
import { UNWRITTEN_MS } from './task-job.ts'
import { wildcardGlob } from './wildcards.ts'

/** A file or a folder, and never a link. */
export interface Selected extends TreeEntry {
  /** Its place below the output's address. Empty if it is the output itself. */
  inner: string
}

export class LeftFiles {
  readonly #entries = new Map<string, TreeEntry>()
  readonly #children = new Map<string, string[]>()

  /** `tree` has the paths in the container. */
  constructor(tree: TreeEntry[]) {
    for (const entry of tree) {
      if (entry.sizeBytes === 0 && entry.modifiedMs === UNWRITTEN_MS) continue
      const path = barePath(entry)
      this.#entries.set(path, entry)
      append(this.#children, path.slice(0, path.lastIndexOf('/')), path)
    }
  }

  /** Wildcards may match nothing. Anything else must be there. */
  select(output: TesOutput): Selected[] {
    const path = plainPath(output.path)
    if (!isPattern(output)) {
      if (!this.#entries.has(path)) throw new InputError(`the task left nothing at ${path}`)
      return this.#expand(path, '')
    }
    const matches = globMatcher([wildcardGlob(path)], { flags: 's' })
    const prefix = plainPath(output.path_prefix ?? '')
    return [...this.#entries.keys()]
      .filter((left) => matches(left))
      .flatMap((match) => {
        const inner = match.slice(prefix.length).replace(/^\//, '')
        if (isInsidePath(inner)) return this.#expand(match, inner)
        throw new InputError(`${match} has no name once path_prefix is taken off: end the prefix with a folder`)
      })
  }

  /** Storage may have no links, so each becomes a copy of what it points to. */
  #expand(top: string, topInner: string): Selected[] {
    const selected: Selected[] = []
    const visit = (source: string, path: string, inner: string): void => {
      const entry = this.#follow(source, path)
      if (path.length > LIMITS.pathLength || selected.length === LIMITS.entriesPerTree) {
        throw new InputError(`the links in ${top} lead in a circle, or to too many files: remove them`)
      }
      selected.push({ ...entry, path: isFolder(entry) ? `${path}/` : path, inner })
      for (const child of this.#children.get(barePath(entry)) ?? []) {
        const name = child.slice(child.lastIndexOf('/') + 1)
        visit(child, `${path}/${name}`, inner ? `${inner}/${name}` : name)
      }
    }
    visit(top, top, topInner)
    return selected
  }

  #follow(source: string, shownPath: string): TreeEntry {
    let path = source
    for (let links = 0; links < MOST_LINKS; links++) {
      const link = withFoldersAbove(path)
        .map((each) => this.#entries.get(each))
        .find((each) => each && isLink(each))
      if (link) path = `${targetOf(link)}${path.slice(link.path.length)}`
      else if (this.#entries.has(path)) return this.#entries.get(path) as TreeEntry
      else break
    }
    throw new InputError(`the link ${shownPath} leads to none of the task's files: copy the file instead`)
  }
}
