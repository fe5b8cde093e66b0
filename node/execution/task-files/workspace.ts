/**
 * A workspace is all that a task may write to: its working folder, its $HOME and its $TMPDIR.
 * A worker keeps that of an isolated task apart from the attempt's own files, at a `place` in the attempt's folder.
 * If the task has no sandbox it must reach the workspace by a path, so `place` is a link that leads out of the site's folder.
 */
import { chmodSync, chownSync, lchownSync, lstatSync, mkdirSync, readlinkSync, rmdirSync, symlinkSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { walkPinned } from '../../files/pinned-walk.ts'
import { removeUntrusted } from './remove-tree.ts'

export interface Workspace {
  root: string
  /** The task's working folder. Nothing else can become an output. */
  task: string
  home: string
  tmp: string
  script: string
}

export function workspaceAt(root: string): Workspace {
  return { root, task: `${root}/task`, home: `${root}/home`, tmp: `${root}/tmp`, script: `${root}/script` }
}

/** Nobody else can enter it until `handOver`. */
export function makeWorkspace({ root, task, home, tmp }: Workspace, place: string): void {
  if (root !== place) symlinkSync(root, place)
  for (const dir of [root, task, home, tmp]) mkdirSync(dir, { mode: 0o700 })
}

/** The top stays root's, so the task can neither open it to others nor swap what is in it. */
export async function handOver({ root }: Workspace, uid: number, gid: number): Promise<void> {
  for await (const { inParent } of walkPinned(root, { relocks: true })) lchownSync(inParent, uid, gid)
  chownSync(root, 0, gid)
  chmodSync(root, 0o710)
}

/** Does nothing if there is none, and never rejects. */
export function removeWorkspace(place: string): Promise<void> {
  return remove(place).catch((error) => console.error(`cannot remove ${place}: ${error}`))
}

async function remove(place: string): Promise<void> {
  const stats = lstatSync(place, { throwIfNoEntry: false })
  if (!stats) return
  const { root, task, home, tmp } = workspaceAt(stats.isSymbolicLink() ? readlinkSync(place) : place)
  try {
    for (const dir of [task, home, tmp, root]) rmdirSync(dir)
  } catch {
    await removeUntrusted(root)
  }
  if (root !== place) await rm(place, { force: true })
}
