/**
 * An image's root file system, built up in memory and then written once. Links are resolved here, inside the image, and
 * what is written has only real folders above it, so nothing on this machine is ever reached through a link.
 */
import { chmodSync, linkSync, lutimesSync, mkdirSync, renameSync, symlinkSync } from 'node:fs'
import { join, posix } from 'node:path'
import { ImageError } from './image-error.ts'
import type { Content, Entry } from './tar-entries.ts'
import type { SizeCount } from './workspace.ts'

type Folder = { kind: 'folder'; modified: Date; children: Map<string, Item> }
type Item = Folder | Extract<Content, { kind: 'file' | 'link' | 'special' }>

const WHITEOUT = '.wh.'
const OPAQUE = '.wh..wh..opq'
/** As in Linux. */
const MAX_LINKS = 40
const MAX_PATH_LENGTH = 4096

export class RootTree {
  readonly #root = newFolder()
  readonly #count: SizeCount

  /** `count` is told of the folders that entries imply without listing them. */
  constructor(count: SizeCount) {
    this.#count = count
  }

  /** A whiteout deletes only from lower layers, wherever it stands in its own. So all of them are applied first. */
  applyLayer(entries: Entry[]): void {
    const isMarker = ({ path }: Entry): boolean => path.startsWith(WHITEOUT) || path.includes(`/${WHITEOUT}`)
    const additions = entries.filter((entry) => !isMarker(entry))
    const replaced = new Set(additions.map(({ path }) => path))
    const markers = entries.filter(isMarker).map(({ path }) => path.split('/'))
    markers.sort((a, b) => a.length - b.length)
    for (const names of markers) this.#whiteOut(names, replaced)
    for (const entry of additions) this.add(entry)
    // A folder that is listed only by its marker exists all the same.
    for (const names of markers) {
      const parents = names.slice(0, -1)
      if (names.at(-1) === OPAQUE && !parents.some((name) => name.startsWith(WHITEOUT))) this.#walk(parents, true)
    }
  }

  add(entry: Entry): void {
    if (entry.path.length > MAX_PATH_LENGTH) {
      throw new ImageError(`the path /${entry.path.slice(0, 60)}… is too long. Shorten it in the image`)
    }
    if (entry.path === '') {
      if (entry.kind !== 'folder') throw new ImageError('its root is not a folder. Build the image again')
      this.#root.modified = entry.modified
      return
    }
    const parent = this.#walk(posix.dirname(entry.path).split('/'), true)
    if (parent?.kind !== 'folder') {
      throw new ImageError(`/${entry.path} lies under a file or a circle of links. Build the image again`)
    }
    const name = posix.basename(entry.path)
    const present = parent.children.get(name)
    if (entry.kind === 'hard link') parent.children.set(name, this.#hardLinked(entry.path, entry.target))
    else if (entry.kind !== 'folder') parent.children.set(name, entry)
    else if (present?.kind === 'folder') present.modified = entry.modified
    else parent.children.set(name, newFolder(entry.modified))
  }

  isProgram(path: string): boolean {
    const item = this.#walk(path.split('/'), false)
    return item?.kind === 'file' && item.executable
  }

  /** Moves the files into place. Anyone may read the result, and no set-id bit is kept. */
  write(root: string): void {
    const written = new Map<Item, string>()
    const place = (item: Item, path: string): void => {
      if (item.kind === 'special') return
      if (item.kind === 'link') symlinkSync(item.target, path)
      else if (item.kind === 'folder') {
        mkdirSync(path)
        chmodSync(path, 0o755)
        for (const [name, child] of item.children) place(child, join(path, name))
      } else {
        const first = written.get(item)
        if (first) return linkSync(first, path)
        // The mode is set before the move, as it is the one step that would follow a link.
        chmodSync(item.storedAt, item.executable ? 0o755 : 0o644)
        renameSync(item.storedAt, path)
        written.set(item, path)
      }
      lutimesSync(path, item.modified, item.modified)
    }
    place(this.#root, root)
  }

  #whiteOut(names: string[], replaced: Set<string>): void {
    const parents = names.slice(0, -1)
    // Where the layer replaces a link, its markers below that path say nothing about the link's old target.
    for (let depth = 1; depth <= parents.length; depth++) {
      const path = parents.slice(0, depth).join('/')
      const item = this.#itemAt(path)
      if (!item || (item.kind === 'link' && replaced.has(path))) return
    }
    const folder = this.#walk(parents, false)
    const marker = names.at(-1) ?? ''
    if (folder?.kind !== 'folder' || !marker.startsWith(WHITEOUT)) return
    if (marker === OPAQUE) folder.children.clear()
    else folder.children.delete(marker.slice(WHITEOUT.length))
  }

  #hardLinked(path: string, target: string): Item {
    const item = this.#itemAt(target)
    if (item && item.kind !== 'folder') return item
    throw new ImageError(`/${path} is a hard link to /${target}, which is no file in the image. Do not use this image`)
  }

  /** Does not follow a link that is the path's last name. */
  #itemAt(path: string): Item | undefined {
    const parent = this.#walk(posix.dirname(path).split('/'), false)
    return parent?.kind === 'folder' ? parent.children.get(posix.basename(path)) : undefined
  }

  /** Follows links as a process would whose root is the image's. With `create`, missing names become folders. */
  #walk(names: string[], create: boolean): Item | undefined {
    const ahead = names.toReversed()
    const above: Folder[] = []
    let item: Item = this.#root
    let links = 0
    for (let name = ahead.pop(); name !== undefined; name = ahead.pop()) {
      if (item.kind !== 'folder') return undefined
      if (name === '..') item = above.pop() ?? this.#root
      if (name === '..' || name === '.' || name === '') continue
      const folder: Folder = item
      if (create && !folder.children.has(name)) {
        this.#count.add(1, 0)
        folder.children.set(name, newFolder())
      }
      const child: Item | undefined = folder.children.get(name)
      if (!child) return undefined
      if (child.kind !== 'link') {
        above.push(folder)
        item = child
        continue
      }
      if (++links > MAX_LINKS) return undefined
      ahead.push(...child.target.split('/').reverse())
      if (child.target.startsWith('/')) {
        above.length = 0
        item = this.#root
      }
    }
    return item
  }
}

function newFolder(modified = new Date(0)): Folder {
  return { kind: 'folder', modified, children: new Map() }
}
