/**
 * The workspace of a kept sandbox. A working folder or $HOME that a task may have changed is replaced for the next.
 * $TMPDIR is mounted at /tmp and cannot be, so a change there ends the sandbox.
 * The sandbox's launcher may be a guest's own program. So all that a task gets is made elsewhere and renamed into
 * place, and nothing here follows a link.
 */

import {
  chmodSync,
  chownSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  opendirSync,
  readdirSync,
  renameSync,
  rmdirSync,
  unlinkSync,
} from 'node:fs'
import { walkPinned } from '../../files/pinned-walk.ts'
import { WatchedFile } from './watched-file.ts'
import type { Workspace } from './workspace.ts'

/** More than this many are not worth holding the worker up for. */
const MOST_ENTRIES = 200
const REPLACEABLE = ['task', 'home'] as const
type Replaceable = (typeof REPLACEABLE)[number]

interface Filling {
  /** Its folders take the place of those that are stale, and are made anew. */
  from: Workspace
  hasInputs: boolean
  hasScript: boolean
  /** Whom root hands them to. */
  uid?: number
}

export class KeptWorkspace {
  readonly #paths: Workspace
  readonly #folders: Record<'root' | 'tmp' | Replaceable, WatchedFile>
  /** Software that lies in /tmp has its mount points in $TMPDIR. */
  readonly #mountPoints: WatchedFile[] = []
  readonly #stale = new Set<Replaceable>()
  #hasScript = false

  constructor(paths: Workspace) {
    const watched = (name: keyof Workspace): WatchedFile => new WatchedFile(paths[name])
    this.#paths = paths
    this.#folders = { root: watched('root'), task: watched('task'), home: watched('home'), tmp: watched('tmp') }
  }

  /** Call once the sandbox has all its mounts. */
  async noteMountPoints(): Promise<void> {
    for (const folder of Object.values(this.#folders)) folder.note()
    for await (const { pin } of walkPinned(this.#paths.tmp)) {
      if (this.#mountPoints.length === MOST_ENTRIES) throw new Error('its /tmp has too many entries')
      this.#mountPoints.push(new WatchedFile(pin, { follows: true }))
    }
  }

  async fill({ from, hasInputs, hasScript, uid }: Filling): Promise<void> {
    if (hasInputs) this.#stale.add('task')
    if (this.#stale.size === 0 && !hasScript) return
    if (hasInputs && uid !== undefined) {
      for await (const { inParent } of walkPinned(from.task, { relocks: true })) lchownSync(inParent, uid, uid)
    }
    for (const name of this.#stale) {
      chmodSync(from[name], 0o700)
      if (uid !== undefined) chownSync(from[name], uid, uid)
      renameSync(from[name], this.#paths[name])
      const old = this.#folders[name]
      this.#folders[name] = new WatchedFile(this.#paths[name])
      old.close()
      mkdirSync(from[name])
    }
    this.#stale.clear()
    if (hasInputs) this.#stale.add('task')
    if (hasScript) {
      if (uid !== undefined) chownSync(from.script, uid, uid)
      renameSync(from.script, this.#paths.script)
      this.#hasScript = true
    }
    this.#folders.root.note()
  }

  /** Whether it is certain that the task was given no file, and made none. */
  isUntouchedSince(startMs: number): boolean {
    const isSame = (file: WatchedFile): boolean => file.changeSince(startMs) === 'none'
    return this.#stale.size === 0 && Object.values(this.#folders).every(isSame) && this.#mountPoints.every(isSame)
  }

  /** Removes what the task left. Throws, or returns false, unless the next task will find nothing of it. */
  clear(startMs: number): boolean {
    const { root, tmp } = this.#folders
    if ([tmp, ...this.#mountPoints].some((file) => file.changeSince(startMs) !== 'none')) return false
    const change = root.changeSince(startMs)
    if (change === 'changed') return false
    if (this.#hasScript) {
      unlinkSync(this.#paths.script)
      this.#hasScript = false
      root.note()
    }
    if (change === 'unknown' && !this.#hasOnlyItsFolders()) return false
    const budget = { entries: MOST_ENTRIES }
    for (const name of REPLACEABLE) {
      if (this.#folders[name].changeSince(startMs) !== 'none') this.#stale.add(name)
      if (this.#stale.has(name)) empty(this.#folders[name].pin, budget)
    }
    return true
  }

  close(): void {
    for (const file of [...Object.values(this.#folders), ...this.#mountPoints]) file.close()
  }

  #hasOnlyItsFolders(): boolean {
    const names = [...REPLACEABLE, 'tmp'] as const
    const isInPlace = (name: (typeof names)[number]): boolean =>
      lstatSync(this.#paths[name]).ino === this.#folders[name].noted.ino
    return readdirSync(this.#paths.root).length === names.length && names.every(isInPlace)
  }
}

function empty(pin: string, budget: { entries: number }): void {
  const dir = opendirSync(pin, { encoding: 'latin1' })
  try {
    for (let entry = dir.readSync(); entry; entry = dir.readSync()) {
      if (--budget.entries < 0) throw new Error(`it has over ${MOST_ENTRIES} entries`)
      const path = Buffer.from(`${pin}/${entry.name}`, 'latin1')
      if (entry.isDirectory()) removeFolder(path, budget)
      else unlinkSync(path)
    }
  } finally {
    dir.closeSync()
  }
}

function removeFolder(path: Buffer, budget: { entries: number }): void {
  const folder = new WatchedFile(path)
  try {
    if (folder.noted.isDirectory()) empty(folder.pin, budget)
  } finally {
    folder.close()
  }
  rmdirSync(path)
}
