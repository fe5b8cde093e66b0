/**
 * A folder of trees that are unpacked for tasks. Each is built once, by the first task that needs it, appears by one
 * rename, and never changes. The worker loads this, so it must not load zod.
 *
 *   SHA256/root       the tree
 *   SHA256/unsynced   until all of it is on disk: the id of the boot in which it was built
 *   SHA256.RANDOM     one that is being built, or removed
 */

import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { promisify } from 'node:util'
import type { Sha256 } from '../../../protocols/ids.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import type { PackedTree, TreeIndex } from '../../../protocols/software.ts'
import { formatSize } from '../../../protocols/units.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import { errorMessage, unlessMissing } from '../../base/errors.ts'
import { blobPath } from '../../files/blob-path.ts'
import { unpackTree } from '../../files/packs/unpack-tree.ts'
import { freeDiskBytes, RESERVE_BYTES } from '../../files/space-account.ts'
import { removeUntrusted } from '../task-files/remove-tree.ts'

const CANNOT_UNPACK = 'cannot unpack the software'
/** A build takes minutes at the most, so one that is older was cut off. */
const ABANDONED_MS = 86_400_000

/** By then the system has written most of it. At once, the sync would hold up the node's commits for the first tasks. */
const SYNC_AFTER_MS = 60_000

/** The builds of this process, by where they will appear. */
const building = new Map<string, Promise<void>>()

export function unpackedRoot(folder: string, { sha256 }: Pick<PackedTree, 'sha256'>): string {
  return join(folder, sha256, 'root')
}

interface Unpacking {
  /** It holds the trees' indexes and packs. */
  blobs: string
  folder: string
  /** The tasks may start after a power cut, or on another machine. */
  isDurable?: boolean
}

/** Resolves once every tree lies at its `unpackedRoot`. */
export async function unpackTrees(trees: PackedTree[], { blobs, folder, isDurable }: Unpacking): Promise<void> {
  for (const tree of trees) {
    const place = join(folder, tree.sha256)
    if (!isUnpacked(place)) {
      await getOrAdd(building, place, () => build(tree, blobs, folder).finally(() => building.delete(place)))
    }
    if (isDurable && existsSync(join(place, 'unsynced'))) await sync(place)
  }
}

/** The stored file that an attempt could not unpack its software from. Its store should check it, and so get it anew. */
export function suspectFileOf({ result, reason = '' }: Outcome): Sha256 | undefined {
  return result === 'fault' && reason.startsWith(CANNOT_UNPACK) ? /\b[0-9a-f]{64}\b/.exec(reason)?.[0] : undefined
}

export function unpackedIn(folder: string): Sha256[] {
  return namesIn(folder).filter((name) => !name.includes('.'))
}

/** The tree is out of use at once, and its files are deleted in the background. */
export function removeUnpacked(folder: string, sha256: Sha256): Promise<void> {
  const aside = join(folder, `${sha256}.${randomUUID()}`)
  unlessMissing(() => renameSync(join(folder, sha256), aside))
  return existsSync(aside) ? removeUntrusted(aside) : Promise.resolve()
}

/** Removes what a crash left half built, or half removed. */
export async function removeAbandoned(folder: string): Promise<void> {
  for (const name of namesIn(folder).filter((name) => name.includes('.'))) {
    const changedMs = statSync(join(folder, name), { throwIfNoEntry: false })?.ctimeMs ?? Infinity
    if (Date.now() - changedMs > ABANDONED_MS) await removeUntrusted(join(folder, name))
  }
}

/** After a power cut, the files of a tree that was not synced may be there, and empty. */
function isUnpacked(place: string): boolean {
  if (!existsSync(place)) return false
  return (
    !existsSync(join(place, 'unsynced')) ||
    (unlessMissing(() => readFileSync(join(place, 'unsynced'), 'utf8')) ?? bootId()) === bootId()
  )
}

async function build(tree: PackedTree, blobs: string, folder: string): Promise<void> {
  mkdirSync(folder, { recursive: true, mode: 0o700 })
  const place = join(folder, tree.sha256)
  const draft = join(realpathSync.native(folder), `${tree.sha256}.${randomUUID()}`)
  try {
    if (!isUnpacked(place)) await removeUnpacked(folder, tree.sha256)
    assertRoom(folder, tree.unpackedBytes)
    const root = join(draft, 'root')
    mkdirSync(root, { recursive: true })
    for (const made of [draft, root]) chmodSync(made, 0o755)
    writeFileSync(join(draft, 'unsynced'), bootId(), { flush: true })
    // The node has checked the index.
    const { packs }: TreeIndex = JSON.parse(await readFile(blobPath(blobs, tree.sha256), 'utf8'))
    await unpackTree(root, packs, (pack) => readFile(blobPath(blobs, pack.sha256)))
    renameSync(draft, place)
    setTimeout(() => sync(place).catch(() => {}), SYNC_AFTER_MS).unref()
  } catch (error) {
    await removeUntrusted(draft)
    // Another of the site's processes may have built it meanwhile.
    if (!isUnpacked(place)) throw new Error(`${CANNOT_UNPACK}: ${errorMessage(error)}`, { cause: error })
  }
}

function assertRoom(folder: string, bytes: number): void {
  const freeBytes = freeDiskBytes(folder)
  if (freeBytes >= bytes + RESERVE_BYTES) return
  const message = `it takes ${formatSize(bytes)}, and the disk has ${formatSize(freeBytes)} free`
  throw Object.assign(new Error(message), { code: 'ENOSPC' })
}

/** One sync of the file system takes a fraction of the time that one for each file would. */
async function sync(place: string): Promise<void> {
  await promisify(execFile)('sync', ['--file-system', place])
  rmSync(join(place, 'unsynced'), { force: true })
}

function bootId(): string {
  return readFileSync('/proc/sys/kernel/random/boot_id', 'utf8')
}

function namesIn(folder: string): string[] {
  return unlessMissing(() => readdirSync(folder)) ?? []
}
