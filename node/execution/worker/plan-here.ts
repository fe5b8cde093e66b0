/**
 * Where, and as whom, a task of anyone but the owner runs.
 *
 *   worker        the user has an account here   bubblewrap                    account
 *   root          that account                   sandbox, a user id of its own  a user id of its own
 *   anyone else   as if there were none          sandbox                       impossible
 */
import { chmodSync, writeFileSync } from 'node:fs'
import type { IsolationTerms } from '../../../protocols/isolation.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { type Account, findAccount, returnUid, takeUid } from '../isolation/accounts.ts'
import { AREA_MOUNT, planSandbox, STRANGER, strangerPrefix } from '../isolation/bubblewrap.ts'
import { devicesInSandbox, LOAD_DRIVER } from '../isolation/gpu-devices.ts'
import { ownKeyringPrefix } from '../isolation/keyring.ts'
import { privateFiles } from '../isolation/private-files.ts'
import { isOwnersTask } from '../isolation/rules.ts'
import { PROGRAM_PATHS, systemPaths } from '../isolation/system-paths.ts'
import { isWithin, sightOf } from '../isolation/visibility.ts'
import { noteStats, type Staged } from '../task-files/inputs.ts'
import { type Area, areaAt, handOver, makeArea } from '../task-files/workspace.ts'
import { CannotStartError } from '../verdict.ts'
import type { AttemptFolder } from './layout.ts'
import { NOWHERE, SEARCH_PATH, type View } from './program-check.ts'

export interface Confinement {
  area: Area
  view: View
  /** What goes before the command. */
  prefix: string[]
  uid: number
  gid: number
  /** `uid` is this attempt's alone, so every process that has it is the task's. */
  hasOwnUid: boolean
  /** `uid` is a person's, who may be running other things under it. */
  isPerson: boolean
  isSandbox?: boolean
}

/** Makes the task's area. Undefined for a task that runs as the worker does. Throws if it can do neither. */
export async function confine(launch: Launch, folder: AttemptFolder): Promise<Confinement | undefined> {
  const { origin, isolation: terms } = launch
  if (isOwnersTask(origin)) return undefined
  if (!terms?.kind) throw new Error("this machine cannot isolate tasks, so it runs only its owner's")
  const account = isRoot() && !origin.isGuest && origin.account ? await findAccount(origin.account) : undefined
  if (account?.uid === 0) throw new CannotStartError('the task', `the account ${account.name} is root: ask for another`)
  if (account) return asPerson(account, terms, folder)
  if (terms.kind === 'none') return undefined
  if (launch.workdir) {
    const lack = !origin.account
      ? 'you have no Unix account here'
      : isRoot()
        ? `this machine has no account ${origin.account}`
        : `only a worker that is root can run it as ${origin.account}`
    const why = `it is isolated here, as ${lack}: leave out the workdir, and send the files as inputs`
    throw new CannotStartError('the task', why)
  }
  if (terms.kind === 'bubblewrap') return inSandbox(launch, terms, folder)
  if (!isRoot()) throw new Error('only root can run a task under another account')
  const area = makeArea(folder, terms.scratch)
  const uid = takeUid(terms.uids)
  const view = openView(area, STRANGER, area.home, terms)
  const prefix = [...(launch.gpuDevices.length > 0 ? LOAD_DRIVER : []), ...strangerPrefix(uid), ...ownKeyringPrefix()]
  return { area, view, prefix, uid, gid: uid, hasOwnUid: true, isPerson: false }
}

/** Gives the task its files, once they are all there. */
export async function furnish({ area, uid, gid }: Confinement, staged: Staged): Promise<void> {
  if (!isRoot()) return
  await handOver(area, uid, gid)
  noteStats(area.task, staged)
}

export function release({ uid, hasOwnUid }: Confinement): void {
  if (hasOwnUid) returnUid(uid)
}

function asPerson({ name, uid, gid, home }: Account, terms: IsolationTerms, folder: AttemptFolder): Confinement {
  const area = makeArea(folder, terms.scratch)
  const prefix = ['setpriv', `--reuid=${name}`, `--regid=${gid}`, '--init-groups', '--inh-caps=-all', '--']
  prefix.push(...ownKeyringPrefix())
  return { area, view: openView(area, name, home, terms), prefix, uid, gid, hasOwnUid: false, isPerson: true }
}

async function inSandbox({ gpuDevices }: Launch, terms: IsolationTerms, folder: AttemptFolder): Promise<Confinement> {
  const closed = isRoot() ? [] : await privateFiles(terms.paths)
  const { paths, hidden } = sightOf(terms.paths, [...terms.hidden, ...closed])
  const area = makeArea(folder)
  const seen = areaAt(AREA_MOUNT)
  const starter = { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 }
  const ownUid = isRoot() ? takeUid(terms.uids) : undefined
  const { uid, gid } = ownUid === undefined ? starter : { uid: ownUid, gid: ownUid }
  const gpus = gpuDevices.length > 0 ? { count: gpuDevices.length, devices: gpuDevices } : undefined
  const sandbox = { area: area.root, network: terms.network ?? false, paths, hidden, gpus, starter, uid: ownUid }
  const { files, prefix } = planSandbox(sandbox, folder.root)
  for (const [file, content] of Object.entries(files)) {
    writeFileSync(file, content)
    chmodSync(file, 0o644)
  }
  const readable = [...systemPaths(), ...paths]
  const isReadable = (path: string): boolean =>
    readable.some((top) => isWithin(path, top)) && !hidden.some((cover) => isWithin(path, cover.path))
  const view: View = {
    ...seen,
    user: STRANGER,
    accountHome: seen.home,
    searchPath: searchPathWhere(isReadable),
    gpuDevices: devicesInSandbox(gpuDevices),
    locate: (path) => {
      if (isWithin(path, seen.root)) return area.root + path.slice(seen.root.length)
      return isReadable(path) ? path : NOWHERE
    },
  }
  return { area, view, prefix, uid, gid, hasOwnUid: ownUid !== undefined, isPerson: false, isSandbox: true }
}

/** The worker can see more than the task, and must not tell it what: it looks only where everyone can. */
function openView(area: Area, user: string, accountHome: string, { hidden }: IsolationTerms): View {
  const isSystems = (path: string): boolean =>
    PROGRAM_PATHS.some((top) => isWithin(path, top)) && !hidden.some((secret) => isWithin(path, secret))
  return {
    ...area,
    user,
    accountHome,
    searchPath: searchPathWhere((dir) => !isWithin(dir, '/root')),
    locate: (path) => (isWithin(path, area.root) || isSystems(path) ? path : undefined),
  }
}

function searchPathWhere(isKept: (dir: string) => boolean): string {
  return SEARCH_PATH.split(':').filter(isKept).join(':') || '/usr/bin:/bin'
}

function isRoot(): boolean {
  return process.getuid?.() === 0
}
