/**
 * Writes one task's outputs to their places, with the rights of this process. A node and `fetch --in-place` both do so
 * here. Nothing that is there is lost, and a second try with the same journal adds nothing twice.
 */

import { lstatSync, readlinkSync, type Stats } from 'node:fs'
import { rename, rm, symlink, utimes } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import pMap from 'p-map'
import { isFolder, isLink } from '../../protocols/tree.ts'
import { firstFew } from '../../protocols/units.ts'
import { getOrAdd } from '../../src/model/collections/multimap.ts'
import { globMatcher } from '../base/glob-matcher.ts'
import { FILES_AT_ONCE, type PutFile, setAttributes } from '../files/build-tree.ts'
import { syncPath } from '../files/disk-sync.ts'
import { blobOf, holds } from '../files/hash-file.ts'
import { asFileTime } from '../files/tree-entry.ts'
import { alreadyAppended, append, startsWith } from './appending.ts'
import type { Journal, Step } from './journal.ts'
import { type DeliveryOrder, isInPlace, type Parcel, parcelsOf } from './order.ts'
import { TargetFolder } from './target-folder.ts'

const PATHS_NAMED = 3

export interface Delivered {
  /** What the user should know: what was moved aside, merged or withheld. */
  notice?: string
  /** Some outputs were not written, and can only be fetched. */
  isPartial: boolean
}

/** A parcel, and the path without links that it is written to. */
interface Placed extends Parcel {
  place: string
  folder: TargetFolder
}

export function deliver(order: DeliveryOrder, putFile: PutFile, journal: Journal): Promise<Delivered> {
  return new Delivery(order, putFile, journal).run()
}

class Delivery {
  readonly #order: DeliveryOrder
  readonly #putFile: PutFile
  readonly #journal: Journal
  readonly #withheld: string[] = []
  readonly #matchers = new Map<string[], (path: string) => boolean>()

  constructor(order: DeliveryOrder, putFile: PutFile, journal: Journal) {
    const steps = [...journal.steps]
    this.#order = order
    this.#putFile = putFile
    this.#journal = { steps, add: (step) => journal.add(step).then(() => void steps.push(step)) }
  }

  async run(): Promise<Delivered> {
    const placed = await this.#makeFolders()
    const failures: unknown[] = []
    const write = (each: Placed): Promise<unknown> => this.#write(each).catch((error) => failures.push(error))
    await pMap(
      placed.filter(({ entry }) => !isFolder(entry)),
      write,
      { concurrency: FILES_AT_ONCE },
    )
    for (const folder of new Set(placed.map(({ place }) => dirname(place)))) await syncPath(folder)
    // The deepest first, as a folder's mode may bar the way to those in it.
    for (const { entry, place, folder } of placed.toSorted((a, b) => b.place.length - a.place.length)) {
      if (isFolder(entry) && folder.made.has(place) && failures.length === 0) await setAttributes(place, entry)
    }
    if (failures.length > 0) throw failures[0]
    return { notice: noticeOf(this.#journal.steps, this.#withheld), isPartial: this.#withheld.length > 0 }
  }

  async #makeFolders(): Promise<Placed[]> {
    const folders = new Map<string, TargetFolder>()
    const placed = new Map<string, Placed>()
    for (const parcel of parcelsOf(this.#order)) {
      const { entry, target } = parcel
      const isLoneFile = parcel.path === '' && !isFolder(entry)
      const [top, path] = isLoneFile ? [dirname(target.to), basename(target.to)] : [target.to, parcel.path || '.']
      // The user has named a lone file, so it is written even if it is hidden.
      const order = isLoneFile ? { ...this.#order, homes: [] } : this.#order
      const folder = getOrAdd(
        folders,
        `${isLoneFile} ${target.onlyNew} ${top}`,
        () => new TargetFolder(top, order, this.#journal, target.onlyNew),
      )
      const place = this.#matches(target.except, path)
        ? undefined
        : await (isFolder(entry) ? folder.makeFolder(path) : folder.placeOf(path))
      const other = place === undefined ? undefined : placed.get(place)?.entry
      if (other && (other.sha256 !== entry.sha256 || isFolder(other) !== isFolder(entry))) {
        throw new Error(`the outputs ${other.path} and ${entry.path} would both be ${place}`)
      }
      if (place !== undefined && !(entry.link && folder.leadsToSecret(place, entry.link)))
        placed.set(place, { ...parcel, place, folder })
      else if (!isFolder(entry)) this.#withheld.push(join(top, path))
    }
    return [...placed.values()]
  }

  /** The new file is whole and on disk before anything gives way to it. */
  async #write(parcel: Placed): Promise<void> {
    const { entry, place, original, target, folder } = parcel
    const isAsGiven = original?.sha256 === entry.sha256 && original.link === entry.link
    if (isAsGiven && original.modifiedMs === entry.modifiedMs && isInPlace(parcel, this.#order)) return
    const existing = lstatSync(place, { throwIfNoEntry: false })
    // A key gives way only if the user has named it: as an input, or as the target itself.
    if (existing && (target.onlyNew || (!original && !target.replace && parcel.path !== '' && folder.isKey(place)))) {
      if (!(await isSame(place, existing, entry))) this.#withheld.push(place)
      return
    }
    const draft = join(dirname(place), `.peerbatch-${blobOf(Buffer.from(place)).sha256.slice(0, 16)}`)
    await rm(draft, { force: true })
    try {
      await (entry.link === undefined ? this.#putFile(entry, draft) : symlink(entry.link, draft))
      const stats = lstatSync(place, { throwIfNoEntry: false })
      if (!isLink(entry) && (await this.#append(parcel, draft, stats))) return
      if (stats && (await isSame(place, stats, entry))) {
        // Tools such as make go by the date. Only a file's owner may set one.
        if (entry.modifiedMs === undefined || !stats.isFile() || stats.uid !== process.getuid?.()) return
        return await utimes(place, new Date(), asFileTime(entry.modifiedMs))
      }
      if (!isLink(entry)) await syncPath(draft)
      await setAttributes(
        draft,
        isLink(entry) ? { modifiedMs: entry.modifiedMs } : { mode: entry.executable ? 0o755 : 0o644, ...entry },
      )
      if (stats && !(target.replace && !stats.isDirectory()) && !(original && (await isSame(place, stats, original)))) {
        await folder.moveAside(place)
      }
      await rename(draft, place)
    } finally {
      await rm(draft, { force: true })
    }
  }

  /** False if the task did not append to this file, or it is to be written whole. */
  async #append({ entry, place, path, target, original }: Placed, draft: string, stats?: Stats): Promise<boolean> {
    const isKnown = this.#matches(target.append, path || basename(place))
    const start = original?.sizeBytes ?? 0
    if ((!isKnown && (start === 0 || target.replace)) || entry.sizeBytes <= start || (stats && !stats.isFile()))
      return false
    if (original && !(stats && (await startsWith(draft, original)) && (await startsWith(place, original)))) return false

    const earlier = this.#journal.steps.findLast((step) => step.type === 'appended' && step.path === place)
    const addition = { file: draft, start }
    const done =
      stats && earlier?.type === 'appended' ? await alreadyAppended(addition, place, earlier.offset) : undefined
    const offset = stats?.size ?? 0
    if (done === undefined)
      await this.#journal.add({ type: 'appended', path: place, offset, isGuess: !isKnown && offset > start })
    if (stats) await append({ file: draft, start: start + (done ?? 0) }, place)
    return stats !== undefined
  }

  #matches(patterns: string[] | undefined, path: string): boolean {
    return !!patterns && getOrAdd(this.#matchers, patterns, () => globMatcher(patterns, { dot: true }))(path)
  }
}

async function isSame(path: string, stats: Stats, entry: Parcel['entry']): Promise<boolean> {
  return isLink(entry) ? stats.isSymbolicLink() && readlinkSync(path) === entry.link : holds(path, stats, entry)
}

function noticeOf(steps: Step[], withheld: string[]): string | undefined {
  const named = (all: string[]): string => firstFew([...new Set(all)], PATHS_NAMED)
  const moved = steps.filter((step) => step.type === 'moved')
  const merged = steps.filter((step) => step.type === 'appended' && step.isGuess).map(({ path }) => path)
  const notices = [
    moved.length > 0 &&
      `moved ${named(moved.map(({ path }) => path))} to ${named(moved.map(({ folder }) => folder))}, to make way for outputs`,
    merged.length > 0 && `appended to ${named(merged)}, which had grown since the job was submitted`,
    withheld.length > 0 &&
      `did not write ${named(withheld)}, which a host may not add or change here: \`peerbatch fetch\` gets them`,
  ]
  return notices.filter(Boolean).join('; ') || undefined
}
