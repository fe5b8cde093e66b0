/** Makes the tree of a task's outputs, once its processes are gone. No link is ever followed. */

import { isUtf8 } from 'node:buffer'
import { lstatSync, readdirSync, readlinkSync, realpathSync, type Stats } from 'node:fs'
import { posix } from 'node:path'
import type { TreeEntry } from '../../../protocols/files.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { mountedPathOf } from '../../../protocols/mount-rules.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import {
  barePath,
  EMPTY_SHA256,
  escapingLinks,
  foldersAbove,
  isFile,
  isLink,
  MOST_LINKS,
  targetOf,
  withFoldersAbove,
} from '../../../protocols/tree.ts'
import { formatSize } from '../../../protocols/units.ts'
import { errorMessage, orElse } from '../../base/errors.ts'
import { hashFile } from '../../files/hash-file.ts'
import { type PinnedEntry, TooDeepError, type WalkOptions, walkPinned } from '../../files/pinned-walk.ts'
import { describeEntry } from '../../files/tree-entry.ts'
import type { Staged } from './inputs.ts'
import type { OutputKeeper } from './output-keeper.ts'
import { OutputPatterns } from './output-patterns.ts'

/** The list travels in one frame, beside the rest of its report. */
const MAX_LIST_BYTES = LIMITS.frameBytes * 0.9

/** A task this short cannot have made too many files to list at once. */
const SHORT_MS = 50

export interface Collection {
  /** The task's folder. */
  from: string
  /** Its path inside a sandbox. */
  seenAs?: string
  /** Where else the task found its files. Its outputs then go back among its inputs, so a link may lead to one. */
  mounts?: Record<string, string>
  /** A mount that is the task's $HOME. Programs keep caches in its hidden entries, which are taken only by a pattern. */
  home?: string
  /** Without them, all that is new or changed is taken. */
  patterns: string[] | undefined
  /** With patterns, also take what the links that they take point to in the task's folder. */
  linkTargets?: boolean
  staged: Staged
  keeper: OutputKeeper
  /** Holes and hard links make copies larger than what the task stored. */
  maxBytes?: number
  /** By path, where the modes on disk are no longer those that the task left. */
  modes?: Map<string, number>
  walk?: WalkOptions
}

/** The task did something wrong, and the walk cannot go on. */
class TooMuchError extends Error {}

/** Adds all outputs that can be had. A task that succeeded has failed if they are not as it promised. Never rejects. */
export async function withOutputs(ended: Outcome, collection: Collection): Promise<Outcome> {
  const collector = new Collector(collection)
  const succeeded = ended.result === 'succeeded'
  try {
    await collector.collect({ isEmpty: (ended.ranMs ?? Infinity) < SHORT_MS && isEmpty(collection.from) })
  } catch (error) {
    return withoutOutputs(ended, error)
  }
  const { tree, problem } = collector
  const foldersAndLinks = tree.filter((entry) => !isFile(entry))
  const whole = { ...ended, outputs: tree.filter(isFile), ...(foldersAndLinks.length > 0 && { foldersAndLinks }) }
  return succeeded && problem ? { ...whole, result: 'failed', reason: `outputs: ${problem}` } : whole
}

/** For when the site cannot collect them. A task that has failed anyway keeps its own reason. */
export function withoutOutputs(ended: Outcome, error: unknown): Outcome {
  if (ended.result !== 'succeeded') return ended
  return { result: 'fault', reason: `cannot collect the outputs: ${errorMessage(error)}`, ranMs: ended.ranMs }
}

/** This costs a fraction of a walk. */
function isEmpty(folder: string): boolean {
  return orElse(false, () => lstatSync(folder).isDirectory() && readdirSync(folder).length === 0)
}

class Collector {
  tree: TreeEntry[] = []
  /** The first thing that the task did wrong. */
  problem: string | undefined
  readonly #collection: Collection
  readonly #wanted: OutputPatterns | undefined
  /** The inputs, and the folders that they lie in. */
  readonly #given: Set<string>
  /** A folder that changes while it is read can show a name twice. */
  readonly #taken = new Set<string>()
  /** Of the links taken, where no pattern covers them. */
  readonly #targets = new Set<string>()
  readonly #aboveTargets = new Set<string>()
  readonly #total = { files: 0, bytes: 0, listBytes: 0 }

  constructor(collection: Collection) {
    this.#collection = collection
    this.#wanted = collection.patterns && new OutputPatterns(collection.patterns)
    this.#given = new Set([...collection.staged.keys()].flatMap((path) => [barePath({ path }), ...foldersAbove(path)]))
  }

  /** Throws when the site is to blame. */
  async collect({ isEmpty = false } = {}): Promise<void> {
    try {
      if (!isEmpty) await this.#walk()
      for (let round = 0; round < MOST_LINKS && this.#wantLinkTargets(); round++) await this.#walk()
    } catch (error) {
      if (!(error instanceof TooDeepError || error instanceof TooMuchError)) throw error
      this.problem ??= error.message
    }
    this.#dropStrayLinks()
    const [unused] = this.#wanted?.unused() ?? []
    if (unused !== undefined) this.problem ??= `"${unused}" matches nothing in the task's folder`
  }

  async #walk(): Promise<void> {
    for await (const found of walkPinned(this.#collection.from, this.#collection.walk)) {
      const entry = this.#isWanted(found) ? await this.#take(found) : undefined
      if (entry) this.#add(entry)
    }
  }

  /** Whether there are new ones, which the next walk takes. */
  #wantLinkTargets(): boolean {
    if (!this.#collection.linkTargets || !this.#wanted) return false
    const before = this.#targets.size
    for (const link of this.tree.filter(isLink)) {
      const target = targetOf(link)
      if (!target || this.#wanted.covers(target)) continue
      this.#targets.add(target)
      for (const folder of foldersAbove(target)) this.#aboveTargets.add(folder)
    }
    return this.#targets.size > before
  }

  /** A link on the way to a target is needed to reach it. */
  #isTarget(path: string, isLink: boolean): boolean {
    if (this.#targets.size === 0) return false
    return (isLink && this.#aboveTargets.has(path)) || withFoldersAbove(path).some((each) => this.#targets.has(each))
  }

  #isWanted({ path: name, stats }: PinnedEntry): boolean {
    const path = String(name)
    if (this.#taken.has(path) || this.#collection.staged.get(stats.isDirectory() ? `${path}/` : path)?.shared)
      return false
    if (!(stats.isFile() ? this.#collection.keeper.isTasks(stats) : stats.isDirectory() || stats.isSymbolicLink())) {
      return false
    }
    if (this.#wanted) return this.#wanted.takes(path) || this.#isTarget(path, stats.isSymbolicLink())
    if (this.#isCache(path)) return false
    if (stats.isDirectory()) return !this.#given.has(path)
    const before = this.#collection.staged.get(path)?.stats
    return !before || !isUntouched(before, stats)
  }

  #isCache(path: string): boolean {
    const { home } = this.#collection
    if (home === undefined) return false
    const top = withFoldersAbove(path).find((each) => posix.dirname(each) === home)
    return top !== undefined && posix.basename(top).startsWith('.') && !this.#given.has(top)
  }

  /** Undefined if it cannot travel, or turns out to be an input as it was given. */
  async #take(found: PinnedEntry): Promise<TreeEntry | undefined> {
    const { staged, keeper, modes, maxBytes = Infinity } = this.#collection
    const { stats } = found
    const path = String(found.path)
    const link = stats.isSymbolicLink() ? readlinkSync(found.inParent, 'buffer') : undefined
    const described = describeEntry(path, stats, link && this.#relative(path, String(link)))
    if (described.mode !== undefined) described.mode = modes?.get(path) ?? described.mode
    const problem = whyUnsendable(described, link ? [found.path, link] : [found.path])
    this.problem ??= problem
    if (problem) return undefined
    const input = this.#wanted ? undefined : staged.get(path)
    if (!stats.isFile()) {
      return input?.link && input.link === described.link
        ? undefined
        : { ...described, sha256: EMPTY_SHA256, sizeBytes: 0 }
    }
    this.#total.bytes += stats.size
    if (this.#total.bytes > maxBytes)
      throw new TooMuchError(`they come to more than the disk limit of ${formatSize(maxBytes)}`)
    const blob = await hashFile(await keeper.keep(found))
    return input && !input.link && blob.sha256 === input.sha256 ? undefined : { ...described, ...blob }
  }

  /** A link that names the task's folder by an absolute path would lead nowhere once the folder is gone. */
  #relative(path: string, link: string): string {
    if (!link.startsWith('/')) return link
    const { from, seenAs = from, mounts } = this.#collection
    const top = [seenAs, from, realpathSync.native(from)].find((folder) => `${link}/`.startsWith(`${folder}/`))
    const target = top === undefined ? mountedPathOf(link, mounts) : link.slice(top.length)
    return target === undefined ? link : posix.relative(posix.dirname(`/${path}`), `/${target}`) || '.'
  }

  #add(entry: TreeEntry): void {
    const total = this.#total
    total.files += Number(isFile(entry))
    total.listBytes += Buffer.byteLength(JSON.stringify(entry))
    const fix = 'pack them into an archive, or name fewer in outputs'
    if (total.files > LIMITS.outputFilesPerTask) throw new TooMuchError(`more than ${total.files - 1} files: ${fix}`)
    if (this.tree.length === LIMITS.entriesPerTree || total.listBytes > MAX_LIST_BYTES) {
      throw new TooMuchError(`more than ${this.tree.length} files, folders and links: ${fix}`)
    }
    this.tree.push(entry)
    this.#taken.add(barePath(entry))
  }

  /** A link whose target stays behind would arrive broken, or lead to something else. */
  #dropStrayLinks(): void {
    const isCollected = (path: string): boolean =>
      this.#taken.has(path) ||
      this.#targets.has(path) ||
      (this.#collection.mounts !== undefined && (path === '' || this.#given.has(path))) ||
      (this.#wanted ? this.#wanted.covers(path) : !this.#given.has(path))
    const strays = new Set([
      ...escapingLinks(this.tree),
      ...this.tree.filter((entry) => isLink(entry) && !isCollected(targetOf(entry) ?? '')),
    ])
    const [stray] = strays
    if (!stray) return
    this.problem ??=
      `the link ${stray.path} points to ${stray.link}, which is not among the outputs: ` +
      'copy the file instead, or choose outputs that take both or leave the link out'
    this.tree = this.tree.filter((entry) => !strays.has(entry))
  }
}

/** `names` are its path and its link as they are on disk. */
function whyUnsendable({ path, link = '' }: Pick<TreeEntry, 'path' | 'link'>, names: Buffer[]): string | undefined {
  const long = [path, link].find((text) => text.length > LIMITS.pathLength)
  if (long) return `the path ${long.slice(0, 80)}... is longer than ${LIMITS.pathLength} characters: shorten it`
  const odd = names.find((name) => !isUtf8(name))
  return odd && `cannot read ${odd}: its name is not UTF-8, so rename it`
}

function isUntouched(before: Stats, after: Stats): boolean {
  return (['ino', 'size', 'mtimeMs', 'ctimeMs'] as const).every((field) => before[field] === after[field])
}
