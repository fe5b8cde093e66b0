/**
 * The folder in which an isolated task works, with its `task`, `home` and `tmp`. It lies in the attempt's folder, or,
 * for a task that must reach it by a path, outside the site's and behind a link from there.
 */
import { randomBytes } from 'node:crypto'
import {
  chmodSync,
  chownSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  readlinkSync,
  rmdirSync,
  rmSync,
  symlinkSync,
} from 'node:fs'
import { join } from 'node:path'
import { walkPinned } from '../../files/pinned-walk.ts'
import type { AttemptFolder, TaskFolders } from '../worker/layout.ts'
import { removeUntrusted } from './remove-tree.ts'

export interface Area extends TaskFolders {
  root: string
}

export function areaAt(root: string): Area {
  return { root, task: `${root}/task`, home: `${root}/home`, tmp: `${root}/tmp`, script: `${root}/script` }
}

/** Nobody else can enter it until `handOver`. */
export function makeArea(folder: AttemptFolder, scratch?: string): Area {
  const area = areaAt(scratch ? join(scratch, `peerbatch-${randomBytes(12).toString('hex')}`) : folder.area)
  if (scratch) symlinkSync(area.root, folder.area)
  for (const dir of [area.root, area.task, area.home, area.tmp]) mkdirSync(dir, { mode: 0o700 })
  return area
}

/** The top stays root's, so the task can neither open it to others nor swap what is in it. */
export async function handOver({ root }: Area, uid: number, gid: number): Promise<void> {
  for await (const { inParent } of walkPinned(root, { relocks: true })) lchownSync(inParent, uid, gid)
  chownSync(root, 0, gid)
  chmodSync(root, 0o710)
}

/** Does nothing if there is none, and never rejects. */
export function removeArea(folder: AttemptFolder): Promise<void> {
  return remove(folder).catch((error) => console.error(`cannot remove ${folder.area}: ${error}`))
}

async function remove(folder: AttemptFolder): Promise<void> {
  const stats = lstatSync(folder.area, { throwIfNoEntry: false })
  if (!stats) return
  const { root, task, home, tmp } = areaAt(stats.isSymbolicLink() ? readlinkSync(folder.area) : folder.area)
  try {
    for (const dir of [task, home, tmp, root]) rmdirSync(dir)
  } catch {
    await removeUntrusted(root)
  }
  rmSync(folder.area, { force: true })
}
