/**
 * What submit needs to know of a folder before it packs it. To list a large environment takes longer than a whole plain
 * job, so the user's cache keeps the result, with the change time of all that it rests on. Those are quicker to check.
 */
import { lstatSync } from 'node:fs'
import { basename } from 'node:path'
import { orElse } from '../../../base/errors.ts'
import { realPathOf } from '../../../base/optional-files.ts'
import { sha256Of } from '../../../files/hash-file.ts'
import type { SourceEntry } from '../../../files/packs/pack-tree.ts'
import { bytesOf } from '../../../files/packs/pack-tree.ts'
import { SETTLED_MS } from '../../../files/tree-entry.ts'
import { folderEntries, type ListingOptions, type Observed } from '../../software/folder-entries.ts'
import { recall, remember } from '../user-cache.ts'
import { type Program, programsIn } from './programs.ts'
import type { Contents } from './snapshot.ts'

interface Summary extends Pick<Contents, 'state'> {
  count: number
  bytes: number
  /** What cannot travel, each with the reason. */
  leftOut: string[]
  /** The folders outside whose content travels in place of a link. */
  followed: string[]
  programs: Program[]
  /** Of its shared libraries, and of the links to them. */
  libraryNames: string[]
}

export interface Listing extends Summary, Contents {
  /** For people. */
  name: string
}

interface Kept {
  /** What else decided which entries travel. */
  terms: string
  observed: Observed
  summary: Summary
}

export function listingOf(root: string, options: ListingOptions): Listing {
  const { selection } = options
  const folders = selection?.folders ?? []
  const isKept = !folders.find((folder) => folder.root === root)?.isEdited
  const terms = JSON.stringify(folders.map(({ root, takes }) => [root, takes !== undefined]))
  const kept = isKept ? recall<Kept>('folders', root) : undefined
  if (kept?.terms === terms && isUnchanged(kept.observed)) {
    return { ...kept.summary, name: root, root, entries: () => folderEntries(root, options).entries }
  }

  const settledBeforeMs = Date.now() - SETTLED_MS
  const { entries, observed, leftOut, followed } = folderEntries(root, options)
  const isSettled = isKept && observed.changedMs.every((changedMs) => changedMs < settledBeforeMs)
  const summary = {
    state: isSettled ? sha256Of(JSON.stringify([terms, observed])) : undefined,
    count: entries.length,
    bytes: bytesOf(entries),
    leftOut,
    followed,
    programs: selection ? programsIn(root, entries) : [],
    libraryNames: entries.flatMap(({ entry }) => (entry.path.includes('.so') ? basename(entry.path) : [])),
  }
  if (isSettled) remember('folders', root, { terms, observed, summary } satisfies Kept)
  return { ...summary, name: root, root, entries: () => entries }
}

export function withEntries(listing: Listing, added: SourceEntry[]): Listing {
  return {
    ...listing,
    state: listing.state && sha256Of(JSON.stringify([listing.state, added])),
    count: listing.count + added.length,
    bytes: listing.bytes + bytesOf(added),
    entries: () => [...listing.entries(), ...added],
  }
}

function isUnchanged({ files, changedMs, links }: Observed): boolean {
  return (
    links.every(([link, real]) => (realPathOf(link) ?? null) === real) &&
    orElse(false, () => files.every((file, at) => lstatSync(file).ctimeMs === changedMs[at]))
  )
}
