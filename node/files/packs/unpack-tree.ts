/**
 * Builds a packed tree on disk. It may be a stranger's, so each entry must lie directly in a folder that this build made
 * and has not left yet, and must be new. Nothing is then ever written through a link, or outside the tree.
 */
import {
  chmodSync,
  closeSync,
  fchmodSync,
  futimesSync,
  linkSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  openSync,
  realpathSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { dirname } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { LIMITS } from '../../../protocols/limits.ts'
import type { Pack } from '../../../protocols/software.ts'
import { asFileTime } from '../tree-entry.ts'
import { decodePack, type PackEntry } from './pack-format.ts'

/** They are decompressed on other threads, while this one writes. Packs of many small files leave those time to get ahead. */
const PACKS_AHEAD = 16
/** Files are written synchronously, which costs a fraction of the processor time. Other work gets a turn this often. */
const TURN_MS = 10

/** `root` must be an empty folder, and its path free of links. */
export async function unpackTree(root: string, packs: Pack[], read: (pack: Pack) => Promise<Buffer>): Promise<void> {
  const decode = (pack: Pack): ReturnType<typeof decodePack> => {
    const decoded = read(pack).then((bytes) => decodePack(bytes, pack))
    decoded.catch(() => {})
    return decoded
  }
  const ahead = packs.slice(0, PACKS_AHEAD).map(decode)
  const builder = new TreeBuilder(root)
  let turnEndMs = 0
  try {
    for (let at = 0, next = ahead.shift(); next; at++, next = ahead.shift()) {
      const { entries, content } = await next
      ahead.push(...packs.slice(at + PACKS_AHEAD, at + PACKS_AHEAD + 1).map(decode))
      let offset = 0
      for (const entry of entries) {
        const sizeBytes = 'sizeBytes' in entry ? entry.sizeBytes : 0
        builder.add(entry, content.subarray(offset, offset + sizeBytes))
        offset += sizeBytes
        if (performance.now() < turnEndMs) continue
        await nextTurn()
        turnEndMs = performance.now() + TURN_MS
      }
    }
  } finally {
    builder.finish()
  }
}

class TreeBuilder {
  readonly #root: string
  /** From the top down to the last one made. */
  readonly #openFolders: { path: string; modifiedMs: number }[] = []
  /** More of it may follow. */
  #openFile: { path: string; fd: number; modifiedMs: number } | undefined
  #count = 0

  constructor(root: string) {
    this.#root = root
  }

  add(entry: PackEntry, content: Buffer): void {
    if (entry.kind === 'more') {
      if (this.#openFile?.path !== entry.path) throw new Error(`a piece of ${entry.path} does not follow its file`)
      return writeFileSync(this.#openFile.fd, content)
    }
    if (++this.#count > LIMITS.softwareEntries) throw new Error(`it has over ${LIMITS.softwareEntries} entries`)
    this.#enter(dirname(entry.path))
    const place = `${this.#root}/${entry.path}`
    if (entry.kind === 'hardlink') linkSync(this.#earlierFile(entry.to), place)
    else if (entry.kind === 'link') {
      symlinkSync(entry.to, place)
      lutimesSync(place, asFileTime(entry.modifiedMs), asFileTime(entry.modifiedMs))
    } else if (entry.kind === 'folder') {
      mkdirSync(place)
      chmodSync(place, 0o755)
      this.#openFolders.push(entry)
    } else {
      this.#openFile = { ...entry, fd: openSync(place, 'wx') }
      fchmodSync(this.#openFile.fd, entry.executable ? 0o755 : 0o644)
      writeFileSync(this.#openFile.fd, content)
    }
  }

  finish(): void {
    this.#enter('.')
  }

  /** Closes the open file, and the folders below this one. Only then can they be given their dates. */
  #enter(folder: string): void {
    this.#closeFile()
    for (let last = this.#openFolders.at(-1); last?.path !== folder; last = this.#openFolders.at(-1)) {
      if (!last && folder === '.') return
      if (!last) throw new Error(`${folder} is no folder, or its entries do not follow it`)
      lutimesSync(`${this.#root}/${last.path}`, asFileTime(last.modifiedMs), asFileTime(last.modifiedMs))
      this.#openFolders.pop()
    }
  }

  #closeFile(): void {
    if (!this.#openFile) return
    const { fd, modifiedMs } = this.#openFile
    this.#openFile = undefined
    try {
      futimesSync(fd, asFileTime(modifiedMs), asFileTime(modifiedMs))
    } finally {
      closeSync(fd)
    }
  }

  #earlierFile(path: string): string {
    const place = `${this.#root}/${path}`
    if (realpathSync.native(place) === place && lstatSync(place).isFile()) return place
    throw new Error(`a hard link leads to ${path}, which is no file of the tree`)
  }
}
