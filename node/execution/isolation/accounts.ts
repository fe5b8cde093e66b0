/** The Unix accounts under which a worker that is root runs other people's tasks. */
import { execFile, spawnSync } from 'node:child_process'
import { randomInt } from 'node:crypto'
import { promisify } from 'node:util'
import type { IsolationTerms } from '../../../protocols/isolation.ts'
import { listProcesses, ownerOf } from '../processes/process-table.ts'

const NO_SUCH_KEY = 2
const LOOKUP_MS = 30_000
/** In a smaller range, ids come round again soon enough to meet what an earlier worker left running. */
const VAST_RANGE = 2 ** 24
/** keyctl reports the new keyring on standard error, which is the task's log. */
const JOIN_NEW_KEYRING = `exec keyctl session - /bin/sh -c 'exec "$@" 2>&9 9>&-' peerbatch "$@" 9>&2 2> /dev/null`

export interface UnixIds {
  uid: number
  gid: number
}

export interface Account extends UnixIds {
  name: string
  home: string
}

export function isRoot(): boolean {
  return process.getuid?.() === 0
}

/** Asks the system's own lookup, so that LDAP and the like count. */
export async function findAccount(name: string): Promise<Account | undefined> {
  try {
    const { stdout } = await promisify(execFile)('getent', ['passwd', '--', name], { timeout: LOOKUP_MS })
    const [found, , uid, gid, , home = '/'] = stdout.split(':')
    return found === name ? { name, uid: Number(uid), gid: Number(gid), home } : undefined
  } catch (error) {
    if ((error as { code?: unknown }).code === NO_SUCH_KEY) return undefined
    throw error
  }
}

const taken = new Set<number>()

/** A user id for one attempt alone. Two that shared one could read each other's files and memory. */
export function takeUid({ first, last }: IsolationTerms['uids']): number {
  const count = last - first + 1
  const running = new Set(count < VAST_RANGE ? listProcesses().map(({ pid }) => ownerOf(pid)) : [])
  const start = randomInt(count)
  for (let step = 0; step < count; step++) {
    const uid = first + ((start + step) % count)
    if (taken.has(uid) || running.has(uid)) continue
    taken.add(uid)
    return uid
  }
  throw new Error(`every user id from ${first} to ${last} is in use: widen isolation.uids in site.yaml`)
}

export function returnUid(uid: number): void {
  taken.delete(uid)
}

/** What root puts before a command to run it as `uid`, in no group but that number, and with no way back. */
export function switchUidPrefix(uid: number): string[] {
  return ['setpriv', `--reuid=${uid}`, `--regid=${uid}`, '--clear-groups', '--inh-caps=-all', '--no-new-privs', '--']
}

/** As `switchUidPrefix`, in another root. unshare takes numbers alone, so it looks nothing up in that root. */
export function enterRootPrefix(root: string, { uid, gid }: UnixIds): string[] {
  const enter = ['unshare', `--root=${root}`, '--wd=/', `--setgid=${gid}`, `--setuid=${uid}`, '--']
  return ['setpriv', '--inh-caps=-all', '--no-new-privs', '--', ...enter]
}

/** What root puts before a command to run it as a user, in that user's groups. */
export function switchUserPrefix({ name, gid }: Account): string[] {
  return ['setpriv', `--reuid=${name}`, `--regid=${gid}`, '--init-groups', '--inh-caps=-all', '--']
}

let canJoinKeyring: boolean | undefined

/**
 * A process keeps its session's keyring when it changes its user id, so a command that has no sandbox gets an empty one.
 * A container may forbid keyrings, so keyctl need not work: the probe tells whether that leaves a key in reach.
 */
export function ownKeyringPrefix(): string[] {
  canJoinKeyring ??= spawnSync('keyctl', ['session', '-', 'true'], { stdio: 'ignore' }).status === 0
  return canJoinKeyring ? ['/bin/sh', '-c', JOIN_NEW_KEYRING, 'peerbatch'] : []
}
