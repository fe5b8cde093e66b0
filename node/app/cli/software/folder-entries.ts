/** Lists a folder of software, or an image's root, in the order in which it is packed. It reads no file's content. */
import { lstatSync, readdirSync, readlinkSync } from 'node:fs'
import { LIMITS } from '../../../../protocols/limits.ts'
import { formatSize } from '../../../../protocols/units.ts'
import { InputError } from '../../../base/errors.ts'
import { type SourceEntry, sizeOf } from '../../../files/packs/pack-tree.ts'
import { modifiedMsOf } from '../../../files/tree-entry.ts'

/** Links stay as they are written. Pipes, sockets and devices are left out. Stops as soon as a limit is passed. */
export function folderEntries(root: string): SourceEntry[] {
  const entries: SourceEntry[] = []
  const firstNames = new Map<string, string>()
  let bytes = 0

  function visit(path: string): void {
    const file = `${root}/${path}`
    const stats = lstatSync(file)
    const modifiedMs = modifiedMsOf(stats)
    if (stats.isSymbolicLink()) add({ entry: { path, kind: 'link', modifiedMs, to: readlinkSync(file) } })
    else if (stats.isDirectory()) {
      add({ entry: { path, kind: 'folder', modifiedMs } })
      for (const name of readdirSync(file).sort()) visit(`${path}/${name}`)
    } else if (stats.isFile()) {
      const inode = stats.nlink > 1 ? `${stats.dev} ${stats.ino}` : undefined
      const to = inode && firstNames.get(inode)
      if (to) return add({ entry: { path, kind: 'hardlink', to } })
      if (inode) firstNames.set(inode, path)
      const executable = (stats.mode & 0o111) !== 0
      const source = { file, changedMs: stats.ctimeMs }
      add({ entry: { path, kind: 'file', modifiedMs, executable, sizeBytes: stats.size }, source })
    }
  }

  function add(found: SourceEntry): void {
    bytes += sizeOf(found.entry)
    const excess =
      (entries.push(found) > LIMITS.softwareEntries && `${LIMITS.softwareEntries} files, folders and links`) ||
      (bytes > LIMITS.softwareBytes && formatSize(LIMITS.softwareBytes))
    if (excess) throw new InputError(`${root} holds more than ${excess}, which is the limit: move data out of it`)
  }

  for (const name of readdirSync(root).sort()) visit(name)
  return entries
}
