/**
 * Where, and as whom, a task of anyone but the owner runs.
 *
 *   worker        the user has an account here   bubblewrap                    account
 *   root          that account                   sandbox, a user id of its own  a user id of its own
 *   anyone else   as if there were none          sandbox                       impossible
 */
import { spawnSync } from 'node:child_process'
import { chmodSync, readdirSync, writeFileSync } from 'node:fs'
import type { IsolationTerms } from '../../protocols/isolation.ts'
import type { Launch } from '../../protocols/worker.ts'
import { noteStats, type Staged } from '../worker/inputs.ts'
import type { AttemptFolder } from '../worker/layout.ts'
import { CannotStartError, NOWHERE, SEARCH_PATH, type View } from '../worker/program.ts'
import { type Account, findAccount, returnUid, takeUid } from './accounts.ts'
import { type Area, areaAt, handOver, makeArea } from './area.ts'
import { AREA_MOUNT, SYSTEM_PATHS, sandboxPrefix, strangerPrefix } from './bubblewrap.ts'
import { isOwners } from './terms.ts'
import { coversFor, isWithin, withoutSecrets } from './visibility.ts'

/** The name of a task that has no account. */
const STRANGER = 'guest'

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
  if (isOwners(origin)) return undefined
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
  return { area, view, prefix: strangerPrefix(uid), uid, gid: uid, hasOwnUid: true, isPerson: false }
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
  return { area, view: openView(area, name, home, terms), prefix, uid, gid, hasOwnUid: false, isPerson: true }
}

function inSandbox({ gpuDevices }: Launch, terms: IsolationTerms, folder: AttemptFolder): Confinement {
  const area = makeArea(folder)
  const seen = areaAt(AREA_MOUNT)
  const ownUid = isRoot() ? takeUid(terms.uids) : undefined
  const uid = ownUid ?? process.getuid?.() ?? 0
  const gid = ownUid ?? process.getgid?.() ?? 0
  const paths = withoutSecrets(terms.paths, terms.hidden)
  const readable = [...SYSTEM_PATHS, ...paths]
  const hidden = coversFor(terms.hidden, readable)
  const isReadable = (path: string): boolean =>
    readable.some((top) => isWithin(path, top)) && !hidden.some((cover) => isWithin(path, cover.path))
  const prefix = sandboxPrefix({
    area: area.root,
    network: terms.network ?? false,
    paths,
    hidden,
    replaced: writeAccountFiles(folder, uid, gid, seen.home),
    // CUDA numbers the devices that it can open, so the task's numbers hold only if it can open them all.
    gpuFiles: gpuDevices.length > 0 ? gpuFiles() : [],
    uid: ownUid,
    forbidsNesting: !isRoot() && canForbidNesting(),
  })
  const view: View = {
    ...seen,
    user: STRANGER,
    accountHome: seen.home,
    searchPath: searchPathWhere(isReadable),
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
    SYSTEM_PATHS.some((top) => isWithin(path, top)) && !hidden.some((secret) => isWithin(path, secret))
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

/** Many programs fail under a user id that has no name. And the machine's own accounts are not a guest's business. */
function writeAccountFiles({ root }: AttemptFolder, uid: number, gid: number, home: string): Record<string, string> {
  const files = { '/etc/passwd': `${root}/passwd`, '/etc/group': `${root}/group` }
  const others = 'root:x:0:0::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n'
  writeFileSync(files['/etc/passwd'], `${STRANGER}:x:${uid}:${gid}::${home}:/bin/sh\n${others}`)
  writeFileSync(files['/etc/group'], `${STRANGER}:x:${gid}:\nroot:x:0:\nnogroup:x:65534:\n`)
  for (const file of Object.values(files)) chmodSync(file, 0o644)
  return files
}

function gpuFiles(): string[] {
  return readdirSync('/dev').flatMap((name) => (/^nvidia\d+$/.test(name) ? `/dev/${name}` : []))
}

let forbidsNesting: boolean | undefined

function canForbidNesting(): boolean {
  const trial = ['--unshare-user', '--disable-userns', '--ro-bind', '/', '/', 'true']
  forbidsNesting ??= spawnSync('bwrap', trial, { stdio: 'ignore' }).status === 0
  return forbidsNesting
}

function isRoot(): boolean {
  return process.getuid?.() === 0
}
