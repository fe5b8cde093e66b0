/**
 * Goes through the paths that a script names, in its order, and decides for each: the host has its own, it travels,
 * it is written and comes back, or it keeps the script at home.
 */
import { accessSync, constants, statSync } from 'node:fs'
import { basename, dirname } from 'node:path'
import { isWithin, PROGRAM_PATHS, SANDBOX_PATHS, whyNoMountAt } from '../../../../protocols/mount-rules.ts'
import { orElse } from '../../../base/errors.ts'
import { isFile, isFolder, namesOf } from '../../../base/optional-files.ts'
import { isPrivate } from '../../../base/private-files.ts'
import { quoteIfNeeded } from '../../../base/shell-words.ts'
import { settingPaths } from '../../../execution/isolation/system-paths.ts'
import type { Mention, Obstacle, Place } from '../script-body/findings.ts'
import { knownPartOf, matchesOf, nearestFolderOf } from '../script-body/home-files.ts'
import { TEMPORARY } from '../script-body/known-output.ts'
import { isKnown, namesNothing, shown, UNKNOWN } from '../script-body/shell-state.ts'
import type { NamedFile } from './script-folder.ts'

const OF_ANY_MACHINE = /^\/etc\/(passwd|group|resolv\.conf|[\w-]+[-_](release|version))$/

export interface KnownPaths {
  /** The folders that the script works in. */
  folders: string[]
  /** Every file and folder of the declared inputs, and the folders above them. */
  declared: Set<string>
  software: string[]
  /** In an image, a path that is not here is likely the image's. */
  hasImage: boolean
  isArray: boolean
}

export class ScriptPaths {
  readonly obstacles: Obstacle[] = []
  /** What exists in its folders, and it may read. */
  readonly read: NamedFile[] = []
  /** Where it first reads, or looks for, anything that is not the host's. */
  firstRead?: Place
  /** Outside its folders. Each appears empty, and what is written to it comes back. */
  readonly outputFolders = new Set<string>()
  /** Inside its folders. It writes to them and does not make them. */
  readonly neededFolders = new Set<string>()
  readonly #known: KnownPaths
  readonly #made: string[] = []
  readonly #written = new Set<string>()
  readonly #seen = new Set<string>()
  readonly #everywhere = [...PROGRAM_PATHS, ...SANDBOX_PATHS, ...settingPaths()]

  constructor(known: KnownPaths) {
    this.#known = known
  }

  judge(mentions: Mention[]): void {
    for (const [at, mention] of mentions.entries()) {
      const { path, use } = mention
      if (!path.startsWith('/') || this.#seen.has(`${use} ${path}`) || this.#isHosts(path)) continue
      this.#seen.add(`${use} ${path}`)
      if ((use === 'read' || use === 'test') && !this.#written.has(path)) this.firstRead ??= mention.place
      if (use === 'test' && this.#known.isArray) this.#testsSharedFile(mention, mentions.slice(at + 1))
      if (use === 'remove') this.#removes(mention, mentions.slice(at + 1))
      else if (this.#folderOf(path)) this.#inside(mention)
      else this.#outside(mention)
      if (use === 'make' || use === 'write') this.#made.push(path)
      if (use === 'write' && !isFolder(path)) this.#written.add(path)
    }
  }

  #object({ place }: Mention, reason: string): void {
    this.obstacles.push({ place, reason })
  }

  #folderOf(path: string): string | undefined {
    return this.#known.folders.filter((folder) => isWithin(path, folder)).sort((a, b) => b.length - a.length)[0]
  }

  #isHosts(path: string): boolean {
    const isOwn = path === '/tmp' || isWithin(path, TEMPORARY)
    return (
      isOwn ||
      OF_ANY_MACHINE.test(path) ||
      [...this.#everywhere, ...this.#known.software].some((top) => isWithin(path, top))
    )
  }

  #isMade(path: string): boolean {
    return this.#made.some((top) => isWithin(path, top) || isWithin(top, path))
  }

  /** Nothing is ever removed at home, so the folder would end up otherwise than if the script had run there. */
  #removes(mention: Mention, later: Mention[]): void {
    const { path } = mention
    // A name that is all unknown is as a rule a file that the script has made.
    if (this.#written.has(path) || basename(path) === UNKNOWN) return
    const comesAgain = (file: string): boolean =>
      later.some((other) => other.use !== 'remove' && (other.path === file || other.path === path)) &&
      namesOf(file).length === 0
    const file = matchesOf(path).find((match) => !this.#written.has(match) && !comesAgain(match))
    if (file) this.#object(mention, `it removes or renames ${file}, and a job at another site removes nothing at home`)
  }

  /** As in `[ -f all.csv ] || echo header > all.csv`. Tasks that travel do not see each other's files. */
  #testsSharedFile(mention: Mention, later: Mention[]): void {
    const { path } = mention
    if (!isKnown(path) || this.#written.has(path) || hasContent(path)) return
    const uses = later.filter((other) => other.path === path).map(({ use }) => use)
    if (uses.includes('write') && uses.includes('append'))
      this.#object(
        mention,
        `its tasks share ${path}, and at other sites each would start it anew: start it before you submit`,
      )
  }

  #inside(mention: Mention): void {
    const { path, use } = mention
    const folder = use === 'enter' || isFolder(path) ? knownPartOf(path) : knownPartOf(`${dirname(path)}/${UNKNOWN}`)
    if (use !== 'make' && isFolder(folder) && !this.#isMade(folder)) this.neededFolders.add(folder)
    if (use === 'make' || use === 'write' || use === 'enter' || this.#written.has(path)) return
    const top = this.#folderOf(path) ?? ''
    // A word that is all unknown would match the whole folder.
    if (namesNothing(path.slice(top.length))) return
    for (const file of matchesOf(path)) {
      if (!isPrivate(file, top)) {
        if (file !== top || use === 'read') this.read.push({ ...mention, file })
      } else if (!this.#known.declared.has(file) && use !== 'append' && basename(path) !== UNKNOWN)
        this.#object(
          mention,
          `it uses ${file}, which may be private: if it may travel, add --inputs ${quoteIfNeeded(file)}`,
        )
    }
  }

  #outside(mention: Mention): void {
    const { path, use } = mention
    const known = knownPartOf(path)
    const matches = this.#written.has(path) ? [] : matchesOf(path)
    const isOutput = use === 'write' || use === 'append' || use === 'make'
    const { declared, hasImage } = this.#known
    if (!isOutput && matches.some((match) => declared.has(match))) return
    const holdsData = (match: string): boolean => isFile(match) || (use !== 'test' && namesOf(match).length > 0)
    const siblings = isKnown(path) && use === 'read' && !this.#isMade(path) ? matchesOf(`${path}.${UNKNOWN}`) : []
    // Of files that a pattern matches, only their earlier content shows which ones a task has appended to.
    const extended = use === 'append' && !isKnown(path) ? matches.filter(hasContent) : []
    const data = (isOutput ? extended : matches.length > 0 ? matches : siblings).find(
      (match) => holdsData(match) && !declared.has(match),
    )
    if (data) {
      const named = matches.length > 0 ? shown(path) : `${path}.*`
      const remedy = `--inputs ${quoteIfNeeded(named)}${isOutput ? '' : ', or --shared'}`
      return this.#object(mention, `no other site has ${shown(path)}: send it with ${remedy}`)
    }
    const parent = isKnown(path) && !isFolder(path) ? dirname(path) : known
    const folder = nearestFolderOf(parent)
    if (folder === '/tmp' || this.#written.has(path) || siblings.length > 0) return
    if (matches.length === 0 && !isOutput) {
      const isDoubtful = use === 'test' || hasImage || (use === 'text' && folder === '/')
      if (isDoubtful || this.#isMade(path)) return
    }
    const isMakable = use === 'make' || folder === parent || this.#isMade(parent)
    const mayBeOutput =
      isOutput || matches.length > 0 || (use !== 'enter' && dirname(folder) !== '/' && isOwnedByUser(folder))
    if (!isMakable || !mayBeOutput || !isWritable(folder) || whyNoMountAt(folder, { hasImage }))
      this.#object(mention, `${shown(path)} is not here, or cannot be written, so no other site can be given it`)
    else this.outputFolders.add(folder)
  }
}

export function isOwnedByUser(path: string): boolean {
  return orElse(false, () => statSync(path).uid === process.getuid?.())
}

function hasContent(path: string): boolean {
  return isFile(path) && statSync(path).size > 0
}

function isWritable(folder: string): boolean {
  return orElse(false, () => {
    accessSync(folder, constants.W_OK)
    return true
  })
}
