/**
 * Shows software and `mounts` to a task that has no sandbox. It gets a mount namespace, in which the machine looks as it
 * always does, but for those folders. bubblewrap runs with the task's own rights, so this gives it nothing.
 */

import { lstatSync, readdirSync, type Stats, statSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { isWithin } from '../../../protocols/mount-rules.ts'
import { foldersAbove } from '../../../protocols/tree.ts'
import { errorCode, orElse } from '../../base/errors.ts'
import { realPathOf } from '../../base/optional-files.ts'
import type { Verdict } from '../verdict.ts'
import type { Layer } from './mount-points.ts'
import { stackLayers } from './mount-points.ts'
import type { Mount } from './visibility.ts'
import { outermostFirst } from './visibility.ts'

/** Each mount slows a task's start. */
const MOST_PARTS = 100
const STICKY = 0o1000
const LISTABLE_BY_ALL = 0o005

/** A folder of the machine's own that software is mounted over. */
export interface CoveredFolder {
  path: string
  /** Absent if the folder cannot be looked at from here. */
  inode?: string
  /** A lone module of a project, which an editor replaces whenever it saves. */
  isFile?: boolean
}

export interface SoftwareView {
  /** What goes before a command. */
  prefix: string[]
  covered: CoveredFolder[]
}

/** Any folder that was there when the view was planned must still be, as bubblewrap would otherwise make it. */
const START = `while [ "$1" != -- ]; do
  [ -e "$1" ] || { echo "$1 was moved before the task started" >&2; exit 1; }
  shift
done
shift
exec bwrap "$@"`

/** `uid` is the task's, where a worker that is root plans for it. `at` is where bubblewrap will find each source. */
export function softwareView(
  mounts: Mount[],
  { uid, at = (source) => source }: { uid?: number; at?: (source: string) => string } = {},
): SoftwareView {
  const covered: CoveredFolder[] = []
  const targets: string[] = []
  const layers = outermostFirst(withRealTargets(mounts.flatMap(inParts))).map((mount): Layer => {
    const { source, target, isWritable, isFile } = mount
    const isInner = targets.some((outer) => isWithin(target, outer))
    targets.push(target)
    const own = isInner ? undefined : originalAt(target, isFile ?? (!isWritable && statSync(source).isFile()))
    if (own && !isWritable) covered.push(own)
    const options = isWritable ? ['--dev-bind', source] : ['--ro-bind', at(source)]
    const mayBeMade = !isFile && isInTemporaryFolder(target)
    const hasRoom = isInner ? mount.hasRoom : own !== undefined || mayBeMade
    return { target, options, folder: source, isFile, hasRoom }
  })
  const mayList = (folder: Stats): boolean =>
    uid === undefined || folder.uid === uid || (folder.mode & LISTABLE_BY_ALL) === LISTABLE_BY_ALL
  const machine = { target: '/', options: ['--dev-bind', '/'], folder: '/' }
  const staysWritable = (folder: string): boolean => (statSync(folder).mode & STICKY) !== 0
  const stacking = { prefix: '', mayList, staysWritable, rebind: '--dev-bind-try' } as const
  const { options, sealing } = stackLayers([machine, ...layers], stacking)
  const paths = covered.map(({ path }) => path)
  return { prefix: ['/bin/sh', '-c', START, 'peerbatch', ...paths, '--', ...options.flat(), ...sealing, '--'], covered }
}

/**
 * A mount goes with the folder that it covers, so a task loses its software when the user moves or deletes the original.
 * Its failure is then not its own. Nor can its success be trusted, as it may have gone on with the machine's programs,
 * or with a folder that took the original's place. The next attempt gets a new view.
 */
export function blameMovedFolder(verdict: Verdict, covered: CoveredFolder[] = []): Verdict {
  const hasFailed = verdict.result === 'failed' && verdict.exitCode !== undefined
  const suspects = covered.filter(({ isFile }) => hasFailed || (verdict.result === 'succeeded' && !isFile))
  const moved = suspects.find(({ path, inode }) => inode !== undefined && inodeAt(path) !== inode)
  return moved ? { result: 'fault', reason: `${moved.path} was moved or deleted under the task` } : verdict
}

/** The machine's links count only as far as no mount with room for this one hides them. */
function withRealTargets(mounts: Mount[]): Mount[] {
  const real = new Map<string, string>()
  return outermostFirst(mounts).map((mount) => {
    const outer = mount.hasRoom ? foldersAbove(mount.target).findLast((path) => real.has(path)) : undefined
    const target = outer ? real.get(outer) + mount.target.slice(outer.length) : withoutLinks(mount.target)
    real.set(mount.target, target)
    return { ...mount, target }
  })
}

/** A project that has lost any of its parts is covered whole. */
function inParts(mount: Mount): Mount[] {
  if (!mount.isPartial) return [mount]
  const entries = readdirSync(mount.source, { withFileTypes: true }).filter((entry) => !entry.isSymbolicLink())
  const isThere = entries.every((entry) => originalAt(withoutLinks(join(mount.target, entry.name)), entry.isFile()))
  if (!isThere || entries.length > MOST_PARTS) return [mount]
  return entries.map(({ name }) => ({ source: join(mount.source, name), target: join(mount.target, name) }))
}

function originalAt(path: string, isFile: boolean): CoveredFolder | undefined {
  try {
    const stats = lstatSync(path)
    return (isFile ? stats.isFile() : stats.isDirectory()) ? { path, inode: inodeAt(path), isFile } : undefined
  } catch (error) {
    // A batch job may run under an account that can enter what the node's cannot.
    return errorCode(error) === 'EACCES' ? { path } : undefined
  }
}

function inodeAt(path: string): string | undefined {
  const stats = orElse(undefined, () => lstatSync(path))
  return stats && `${stats.ino} ${stats.birthtimeMs}`
}

/** What programs make in /tmp would be lost with a cover. So there bubblewrap leaves an empty folder, but never a file. */
function isInTemporaryFolder(path: string): boolean {
  const stats = orElse(undefined, () => statSync(dirname(path)))
  return stats ? (stats.mode & STICKY) !== 0 : isInTemporaryFolder(dirname(path))
}

/** Resolves the links in as much of the path as exists. */
function withoutLinks(path: string): string {
  return realPathOf(path) ?? join(withoutLinks(dirname(path)), basename(path))
}
