/** Finds out what `planLaunch` must know about the worker's machine. */

import { randomBytes } from 'node:crypto'
import { homedir, userInfo } from 'node:os'
import { join } from 'node:path'
import type { IsolationTerms } from '../../../protocols/isolation.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { orElse } from '../../base/errors.ts'
import { type Account, findAccount, isRoot } from '../isolation/accounts.ts'
import { canMount } from '../isolation/can-mount.ts'
import { devicesInSandbox } from '../isolation/gpu-devices.ts'
import { privateFiles } from '../isolation/private-files.ts'
import { type VisiblePaths, visiblePaths } from '../isolation/visibility.ts'
import { accountFor, type Host, hasSandbox, type LaunchPlan, planLaunch, type TaskAccount } from '../launch-plan.ts'
import type { LoadedModules } from '../modules/loading.ts'
import { assertOpenToAll, withModuleFolders } from '../modules/module-folders.ts'
import { loadModulesOf } from '../modules/module-sets.ts'
import { newLinkPath, type SharedLink } from '../task-files/tmp-link.ts'
import { CannotStartError } from '../verdict.ts'
import type { AttemptFolder } from './layout.ts'

export const SEARCH_PATH = process.env.PATH || '/usr/local/bin:/usr/bin:/bin'
/** Containers often run under a uid that has no entry in /etc/passwd. */
const OWN_NAME = orElse(process.env.USER ?? String(process.getuid?.()), () => userInfo().username)

export interface LocalPlan extends LaunchPlan {
  /** The account that `account` names, if it is a user's. */
  user?: Account
  /** What the plan was made from. */
  host: Host
  /** The worker's link, if `tmpLink` leads through that and need not be made. */
  sharedLink?: string
}

/** Throws if the task must be isolated, and this worker cannot do that. */
export async function planLocally(
  launch: Launch,
  folder: AttemptFolder,
  software: string,
  shared?: SharedLink,
): Promise<LocalPlan> {
  const { origin, isolation: rules, gpuDevices } = launch
  const found = isRoot() && rules?.kind && origin.account ? await findAccount(origin.account) : undefined
  const account = accountFor(launch, rules, found !== undefined)
  const user = account.kind === 'user' ? found : undefined
  if (user?.uid === 0) throw new CannotStartError('the task', `the account ${user.name} is root: ask for another`)
  if (launch.workdir && 'uids' in account) throw new CannotStartError('the task', whyNoWorkdir(origin))
  if (account.kind === 'anonymous' && !isRoot()) throw new Error('only root can run a task under another account')
  if (user && launch.workdir && launch.image) {
    throw new CannotStartError(
      'the task',
      'this site mounts no workdir in an image: leave it out, and send the files as inputs',
    )
  }
  const isSandboxed = hasSandbox(launch, account)
  const modules = await loadModulesOf(launch)
  if (modules && account.kind === 'anonymous') assertOpenToAll(modules)
  const sharedLink =
    account.kind === 'runner' && !isSandboxed ? shared?.pathFor(launch.env.PEERBATCH_JOB_ID) : undefined
  const host: Host = {
    account,
    rules,
    workspace: workspacePath(account, isSandboxed, folder, rules),
    tmpLink: sharedLink ? `${sharedLink}/${launch.attempt}` : newLinkPath(),
    software,
    modules,
    visible: isSandboxed && rules ? await visibleHere(rules, modules) : undefined,
    sharedInputs:
      launch.inputs.some(({ shared }) => shared) && (isSandboxed || canMount()) ? folder.sharedInputs : undefined,
    login: { name: user?.name ?? OWN_NAME, home: user?.home ?? homedir(), searchPath: SEARCH_PATH },
    gpuDevices: isSandboxed ? devicesInSandbox(gpuDevices) : gpuDevices,
  }
  return { ...planLaunch(launch, host), user, host, sharedLink }
}

/**
 * Another account cannot enter the site's folder, unless a sandbox mounts a part of that for it. There, none of the
 * account's other processes can swap a folder for a link before root has mounted it.
 */
function workspacePath(
  { kind }: TaskAccount,
  isSandboxed: boolean,
  folder: AttemptFolder,
  rules: IsolationTerms | undefined,
): string {
  if (kind === 'runner' || !rules) return folder.root
  return isSandboxed ? folder.isolated : join(rules.scratch, `peerbatch-${randomBytes(12).toString('hex')}`)
}

async function visibleHere({ paths: shared, hidden }: IsolationTerms, modules?: LoadedModules): Promise<VisiblePaths> {
  const paths = await withModuleFolders(shared, modules)
  return visiblePaths(paths, [...hidden, ...(isRoot() ? [] : await privateFiles(paths))])
}

function whyNoWorkdir({ account }: Launch['origin']): string {
  const lack = !account
    ? 'you have no Unix account here'
    : isRoot()
      ? `this machine has no account ${account}`
      : `only a worker that is root can run it as ${account}`
  return `it is isolated here, as ${lack}: leave out the workdir, and send the files as inputs`
}
