/**
 * How a task starts: its command, variables, mounts, account and limits, as plain data. Nothing here does any I/O.
 * A runner describes its host, calls `planLaunch`, and carries the plan out. Every worker, be it local, remote, a pilot
 * or on an instance, does so in worker/task-setup.ts, and a batch runner in runners/batch/preparation.ts.
 * To give tasks another variable, add it to `variablesFor`. To show them another folder, add it to `sandboxFor`.
 */

import type { IsolationTerms } from '../../protocols/isolation.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { hasMounts, isWithin, mountedPathOf } from '../../protocols/mount-rules.ts'
import { treesOf } from '../../protocols/software-rules.ts'
import type { Launch } from '../../protocols/worker.ts'
import { ANONYMOUS_USER, SANDBOX_WORKSPACE, type Sandbox } from './isolation/bubblewrap.ts'
import type { Gpus } from './isolation/gpu-devices.ts'
import { DRIVER_FOLDER } from './isolation/gpu-devices.ts'
import { layersOf, planMountedPaths } from './isolation/mounted-paths.ts'
import { isOwnersTask } from './isolation/rules.ts'
import type { Mount } from './isolation/visibility.ts'
import { hostPathOf, type VisiblePaths } from './isolation/visibility.ts'
import type { LoadedModules } from './modules/loading.ts'
import { assertModulesReachable, searchPathsOf } from './modules/task-modules.ts'
import { withSchedulerEmulation } from './scheduler-emulation.ts'
import { unpackedRoot } from './software/unpacked-trees.ts'
import { withStandIns } from './stand-ins/with-stand-ins.ts'
import type { TaskFiles } from './task-files/attachments.ts'
import { planTaskFiles } from './task-files/attachments.ts'
import { totalBytes } from './task-files/disk-space.ts'
import { type Workspace, workspaceAt } from './task-files/workspace.ts'
import { CannotStartError } from './verdict.ts'

const MiB = 2 ** 20
/** For an image that sets none. */
const IMAGE_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'

export interface LaunchPlan {
  /** This, `cwd` and `env` name files by the paths under which the task sees them. */
  command: string[]
  cwd: string
  env: Record<string, string>
  /** Those of the variables that are secret. */
  secrets?: string[]
  /** Folders that go first in variables which a batch job inherits on its compute host. A worker's plan has none. */
  searchPaths: Record<string, string[]>
  /** Likewise, those that go last in PATH. */
  pathEnd?: string[]
  /** The user's program, which `command` may wrap. A runner checks that it exists, so as to give a clear reason. */
  program: string
  /** The interpreter that a script names after `#!/usr/bin/env`, which must exist too. */
  envInterpreter?: string
  /** To be written to `workspace.script`. */
  script?: string
  /** By its paths on the host. */
  workspace: Workspace
  files: TaskFiles
  /** To be made a link to the workspace, as a short path to $TMPDIR. */
  tmpLink?: string
  account: TaskAccount
  sandbox?: Sandbox
  /** The software and `mounts` of a task that has no sandbox, and the folders of its own that those would cover. */
  view?: Mount[]
  gpus?: Gpus
  limits: Limits
}

/** Whom a task runs as. */
export type TaskAccount =
  /** The account of the worker, or the one that submits the batch job. The task is not isolated. */
  | { kind: 'runner' }
  /** The Unix account that the site's owner gave the task's user. */
  | { kind: 'user'; name: string }
  /** An id out of `uids` where root starts the task. Otherwise it is the account that the runner has for guests. */
  | { kind: 'anonymous' | 'sandboxed'; uids: IsolationTerms['uids'] }

/** What is absent is not limited. */
export interface Limits {
  timeSeconds?: number
  cpus?: number
  memoryBytes?: number
  processes?: number
  disk?: DiskLimit
  /** For both logs together. */
  logBytes: number
}

export interface DiskLimit {
  /** What the task may write, its logs included. Its inputs come on top. */
  bytes: number
  inputBytes: number
  /** The task asked for no disk, and this is the site's default. */
  isDefault?: boolean
}

/** The site's rules for the tasks of anyone but its owner. */
type Rules = Pick<IsolationTerms, 'kind' | 'uids' | 'network' | 'maxProcesses' | 'memoryPerCpu' | 'diskPerCpu'>

/** What a runner knows of the machine that will run the task. */
export interface Host {
  /** From `accountFor`. It is chosen first, as it decides which of the other facts the runner must find out. */
  account: TaskAccount
  rules?: Rules
  /** The folder that will be the task's workspace. */
  workspace: string
  /** An unused path in /tmp. */
  tmpLink: string
  /** The folder in which the task's software and image are unpacked. */
  software: string
  /** Where the task names any. */
  modules?: LoadedModules
  /** The folder in which its shared inputs will be linked. Absent where nothing can be mounted. */
  sharedInputs?: string
  /** Needed only for a sandbox. */
  visible?: VisiblePaths
  /** Of the runner's or the user's account. A batch job has none, as it inherits these on its compute host. */
  login?: Login
  /** The task's GPUs, as it will number them. Absent where a batch system assigns them once the job starts. */
  gpuDevices?: string[]
}

export interface Login {
  name: string
  home: string
  searchPath: string
}

/** `hasAccount` says whether the runner can run tasks as `origin.account`. Throws if the task cannot be isolated. */
export function accountFor(launch: Launch, rules: Rules | undefined, hasAccount: boolean): TaskAccount {
  const { origin } = launch
  if (isOwnersTask(origin)) return { kind: 'runner' }
  if (!rules?.kind) throw new Error("this machine cannot isolate tasks, so it runs only its owner's")
  if (hasAccount && origin.account && !origin.isGuest) return { kind: 'user', name: origin.account }
  if (rules.kind === 'none') return { kind: 'runner' }
  // Software and mounts need bubblewrap in any case.
  const isSandboxed = rules.kind === 'bubblewrap' || treesOf(launch).length > 0 || hasMounts(launch)
  return { kind: isSandboxed ? 'sandboxed' : 'anonymous', uids: rules.uids }
}

/** An image is a sandbox's root, whoever the task's user is. */
export function hasSandbox({ image }: Launch, account: TaskAccount): boolean {
  return account.kind === 'sandboxed' || image !== undefined
}

/** Throws a CannotStartError for a command that no machine could start. */
export function planLaunch(launch: Launch, host: Host): LaunchPlan {
  const isSandboxed = hasSandbox(launch, host.account)
  const software = softwareMounts(launch, host)
  const uncovered = isSandboxed ? shownBelowMounts(launch, host) : ownFoldersBelow(launch, host, software)
  const mounted = planMountedPaths(launch, [...uncovered, ...software])
  const files = planTaskFiles(launch, mounted, host.sharedInputs)
  // Without a sandbox, what is attached is mounted in the task's folder first, and comes along with that.
  const layers = layersOf(mounted, workspaceAt(host.workspace).task, isSandboxed ? files.attached : [])
  const sandbox = isSandboxed ? sandboxFor(launch, host, files, layers) : undefined
  assertModulesReachable(launch, host.modules, sandbox)
  const seen = workspaceAt(sandbox ? SANDBOX_WORKSPACE : host.workspace)
  const mayHideLink = Object.keys(launch.mounts ?? {}).some((target) => isWithin(target, '/tmp'))
  // In a sandbox the path is short as it is. A link in one machine's /tmp is of no use to a task's other machines.
  const tmpLink = sandbox || launch.resources.nodes > 1 || mayHideLink ? undefined : host.tmpLink
  const variables = variablesFor(launch, host, { ...seen, tmp: tmpLink ? `${tmpLink}/tmp` : seen.tmp }, sandbox)
  const { env, searchPaths, pathEnd } = withSearchPaths(variables, launch, host)
  const script = launch.command ? undefined : asUnixText(launch.script ?? '')
  const shell = launch.batchScript?.shell
  const command = launch.command ?? [...(shell ? [shell] : interpreterOf(script ?? '')), seen.script]
  const program = command[0] ?? ''
  if ([...command, ...Object.values(env)].some((text) => text.includes('\0'))) {
    throw new CannotStartError(program, 'an argument or variable holds a NUL character: pass such data in a file')
  }
  return {
    command: withSchedulerEmulation(launch, withStandIns(launch, command, seen.home, host.modules)),
    cwd: launch.workdir ?? launch.cwd ?? seen.task,
    env,
    secrets: launch.secrets?.names,
    searchPaths,
    pathEnd,
    program,
    envInterpreter: shell ? undefined : interpreterAfterEnv(launch.script ?? ''),
    script,
    workspace: workspaceAt(host.workspace),
    files,
    tmpLink,
    account: host.account,
    sandbox,
    view: sandbox || layers.length === 0 ? undefined : layers,
    gpus: gpusFor(launch, host),
    limits: limitsFor(launch, host, files),
  }
}

function sandboxFor(launch: Launch, host: Host, { attached }: TaskFiles, software: Mount[]): Sandbox {
  const { workspace, visible, rules, account } = host
  const { image, workdir } = launch
  const { system = [], paths = [], hidden = [] } = visible ?? {}
  const shown = image ? paths : [...system, ...paths]
  return {
    image: image && unpackedRoot(host.software, image.tree),
    mounts: [
      { source: workspace, target: SANDBOX_WORKSPACE, isWritable: true },
      ...attached.map(({ path, source }) => ({ source, target: `${SANDBOX_WORKSPACE}/task/${path}`, hasRoom: true })),
      ...shown.map((path) => ({ source: path, target: path, isOptional: true })),
      ...(workdir ? [{ source: workdir, target: workdir, isWritable: true }] : []),
    ],
    software,
    tmp: workspaceAt(workspace).tmp,
    hidden: hidden.filter(({ path }) => shown.some((top) => isWithin(path, top))),
    // A task that has a sandbox only for its software's sake keeps the network that it would have had.
    network: account.kind === 'sandboxed' && rules?.kind === 'bubblewrap' ? (rules.network ?? false) : true,
  }
}

/** The folders that a site shows stay visible below a mount, but for one that holds a secret: that is hidden earlier. */
function shownBelowMounts(launch: Launch, { visible }: Host): Mount[] {
  const { paths = [], hidden = [] } = visible ?? {}
  return paths
    .filter((path) => isBelowMount(launch, path) && !hidden.some((secret) => isWithin(secret.path, path)))
    .map((path) => ({ source: path, target: path, isOptional: true }))
}

/** What a task without a sandbox must go on seeing of its machine. */
function ownFoldersBelow(launch: Launch, { workspace, modules }: Host, software: Mount[]): Mount[] {
  const isCovered = (path: string): boolean =>
    isBelowMount(launch, path) || software.some(({ target }) => isWithin(path, target))
  const ofModules = (modules?.needed ?? []).map(installationOf).filter((path) => isBelowMount(launch, path))
  const own = [workspace, launch.workdir ?? []].flat().filter(isCovered)
  return [...own, ...ofModules].map((path) => ({ source: path, target: path, isWritable: true }))
}

function isBelowMount({ mounts = {} }: Launch, path: string): boolean {
  return !Object.hasOwn(mounts, path) && mountedPathOf(path, mounts) !== undefined
}

function installationOf(folder: string): string {
  return folder.replace(/\/(s?bin|lib|lib64)$/, '')
}

function softwareMounts({ software = [] }: Launch, host: Host): Mount[] {
  return software.map(({ path, tree, partial }) => ({
    source: unpackedRoot(host.software, tree),
    target: path,
    isPartial: partial,
  }))
}

/** `seen` is the workspace as the task sees it. The job's own variables override all but CUDA_VISIBLE_DEVICES. */
function variablesFor(launch: Launch, host: Host, seen: Workspace, sandbox?: Sandbox): Record<string, string> {
  const { account, login } = host
  const isAnonymous = account.kind === 'anonymous' || account.kind === 'sandboxed'
  const variables = {
    PATH: launch.image ? IMAGE_PATH : login && searchPathFor(login.searchPath, account, sandbox),
    ...launch.setupEnv,
    ...host.modules?.variables,
    ...softwareVariables(launch),
    // A job that runs in place expects its owner's own setup.
    HOME: launch.workdir ? login?.home : seen.home,
    USER: login && (isAnonymous ? ANONYMOUS_USER : login.name),
    TMPDIR: seen.tmp,
    // A shell would otherwise name the folder by where the machine's links lead.
    PWD: launch.cwd,
    ...launch.env,
    CUDA_VISIBLE_DEVICES: host.gpuDevices?.join(',') ?? (launch.resources.gpus > 0 ? undefined : ''),
  }
  return Object.fromEntries(Object.entries(variables).filter((pair): pair is [string, string] => pair[1] !== undefined))
}

/** Of two folders that set a variable, the first has its way. */
function softwareVariables({ image, software = [] }: Launch): Record<string, string> {
  return Object.assign({}, image?.variables, ...software.toReversed().map(({ variables }) => variables))
}

/** Puts the software's folders first in PATH and its like. Those that a batch job inherits are left to its script. */
function withSearchPaths(
  env: Record<string, string>,
  launch: Launch,
  host: Host,
): Pick<LaunchPlan, 'env' | 'searchPaths' | 'pathEnd'> {
  const driver: Record<string, string[]> =
    launch.image && launch.resources.gpus > 0 ? { PATH: [DRIVER_FOLDER], LD_LIBRARY_PATH: [DRIVER_FOLDER] } : {}
  const modules = searchPathsOf(host.modules, launch.env)
  const first = new Map<string, string[]>()
  for (const paths of [
    ...(launch.software ?? []).map(({ searchPaths = {} }) => searchPaths),
    modules.searchPaths,
    driver,
  ]) {
    for (const [name, folders] of Object.entries(paths)) first.set(name, [...(first.get(name) ?? []), ...folders])
  }
  const inherited: [string, string[]][] = []
  for (const [name, folders] of first) {
    const rest = Object.hasOwn(env, name) ? env[name] : undefined
    if (rest === undefined && !host.login && !launch.image) inherited.push([name, folders])
    else env[name] = [...folders, ...(rest ? [rest] : [])].join(':')
  }
  if (env.PATH === undefined) return { env, searchPaths: Object.fromEntries(inherited), pathEnd: modules.pathEnd }
  env.PATH = [env.PATH, ...(modules.pathEnd ?? [])].join(':')
  return { env, searchPaths: Object.fromEntries(inherited) }
}

/** Leaves out the folders that an isolated task could not enter. */
function searchPathFor(searchPath: string, account: TaskAccount, sandbox?: Sandbox): string {
  if (account.kind === 'runner') return searchPath
  const isReachable = (dir: string): boolean => (sandbox ? !!hostPathOf(dir, sandbox) : !isWithin(dir, '/root'))
  return searchPath.split(':').filter(isReachable).join(':') || '/usr/bin:/bin'
}

function gpusFor({ gpuDevices: devices, resources }: Launch, host: Host): Gpus | undefined {
  const gpus = host.gpuDevices ? { count: devices.length, devices } : { count: resources.gpus }
  return gpus.count > 0 ? gpus : undefined
}

/** The owner's task is held only to the time, memory and disk that it asks for. */
function limitsFor({ origin, resources, timeSeconds }: Launch, host: Host, { copied }: TaskFiles): Limits {
  const isOwners = isOwnersTask(origin)
  const rules = isOwners ? undefined : host.rules
  const bytesOf = (askedMiB: number, perCpuMiB = 0): number => (askedMiB || Math.ceil(perCpuMiB * resources.cpus)) * MiB
  const diskBytes = bytesOf(resources.diskMiB, rules?.diskPerCpu)
  return {
    timeSeconds,
    cpus: isOwners ? undefined : resources.cpus,
    memoryBytes: bytesOf(resources.memoryMiB, rules?.memoryPerCpu) || undefined,
    processes: host.account.kind === 'runner' ? undefined : rules?.maxProcesses,
    disk: diskBytes ? { bytes: diskBytes, inputBytes: totalBytes(copied), isDefault: !resources.diskMiB } : undefined,
    logBytes: resources.diskMiB * MiB || LIMITS.logBytes,
  }
}

/** Takes off a byte order mark, and the line endings of a script that was saved on Windows. */
function asUnixText(script: string): string {
  const text = script.replace(/^\uFEFF/, '')
  return /^[^\n]*\r\n/.test(text) ? text.replaceAll('\r\n', '\n') : text
}

/** The command names the interpreter, as the kernel would, so that scripts also run from a noexec disk. */
function interpreterOf(script: string): string[] {
  const [, interpreter = '/bin/sh', argument] = /^#![ \t]*(\S+)(.*)/.exec(script) ?? []
  return argument?.trim() ? [interpreter, argument.trim()] : [interpreter]
}

/** The NAME in `#!/usr/bin/env NAME`. Were it missing, env would start, and end as if the task had failed. */
export function interpreterAfterEnv(script: string): string | undefined {
  return /^#![ \t]*\S*\/env[ \t]+(?:-S[ \t]*)?(\w[\w.+-]*)(?:[ \t]|\r?\n|$)/.exec(script)?.[1]
}
