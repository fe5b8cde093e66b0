/**
 * A bubblewrap sandbox, as a script and its files, so that a batch system's job can carry it to another machine.
 * The sandbox starts empty, and gets what the launch plan mounts.
 * It uses only what bubblewrap 0.4 has, which is what RHEL 8 ships.
 */

import { type Stats, statSync } from 'node:fs'
import { isWithin } from '../../../protocols/mount-rules.ts'
import { orElse } from '../../base/errors.ts'
import { quote } from '../../base/shell-words.ts'
import { enterRootPrefix, switchUidPrefix, type UnixIds } from './accounts.ts'
import { bindDriver, bindGpus, DRIVER_FOLDER, type Gpus } from './gpu-devices.ts'
import type { Layer } from './mount-points.ts'
import { stackLayers } from './mount-points.ts'
import { SYSCALL_FILTER } from './syscall-filter.ts'
import { PROGRAM_PATHS } from './system-paths.ts'
import type { HiddenPath, Mount } from './visibility.ts'
import { outermostFirst } from './visibility.ts'

/** Where a task finds its workspace. */
export const SANDBOX_WORKSPACE = '/peerbatch'
/** Where a kept sandbox has its launcher's program. */
export const LAUNCHER_FOLDER = '/dev/peerbatch'
/** The name of a task that has no account. */
export const ANONYMOUS_USER = 'guest'

/** Libraries size their thread pools by these. */
const HARDWARE_PATHS = ['/sys/devices/system/cpu', '/sys/devices/system/node']
/** /etc/resolv.conf, and where it may lead. The folders around those hold sockets. */
const RESOLVER_FILES = [
  '/etc/resolv.conf',
  ...['systemd/resolve/stub-', 'systemd/resolve/', 'NetworkManager/', 'resolvconf/'].map(
    (at) => `/run/${at}resolv.conf`,
  ),
]
/** It names the keys of the account that starts the sandbox. */
const KEY_LIST: HiddenPath = { path: '/proc/keys', isFolder: false }
const FILTER_FD = '9'
/** Where bubblewrap names the process of a launcher. */
const INFO_FD = '5'
const LISTABLE_BY_ALL = 0o005

/**
 * Root drops its rights inside the sandbox, with programs that a task's software or image could replace, as it could
 * their loader and its settings. So what the task is to see is then mounted under this folder, in an outer root that
 * holds only the machine's own programs. The last of those enters the folder, and is rid of its rights before it runs another.
 */
const INNER_ROOT = '/inner'
const OUTER_ROOT = [
  ...[...PROGRAM_PATHS, '/etc/ld.so.cache'].flatMap((path) => ['--ro-bind-try', path, path]),
  ...['--tmpfs', INNER_ROOT],
]

export interface Sandbox {
  /** The host's folder that is the root, where the task has an image. */
  image?: string
  /** The task's software and `mounts`, which may be a stranger's. They are mounted over all the rest. */
  software?: Mount[]
  /** Beyond these, every sandbox has a /proc and a /dev of its own, and what describes the processors. */
  mounts: Mount[]
  /** The host's folder that is mounted at /tmp. */
  tmp: string
  /** Each must lie within one of the mounts. */
  hidden: HiddenPath[]
  /** Whether the task shares the machine's network. Otherwise it has a loopback of its own. */
  network: boolean
  /** Of a sandbox that is kept for several tasks: the host's folder with the program of its first process. */
  launcher?: string
}

/** How one runner starts a sandbox. */
interface Start {
  /** Where the sandbox's script and files will lie. */
  dir: string
  gpus?: Gpus
  /** The account that starts the sandbox. */
  starter: UnixIds
  /** Whom the task runs as. Required when root starts the sandbox, and impossible for anyone else. */
  uid?: number
  /** Of a task with an image, where it is not the same number. */
  gid?: number
  /** For a starter that cannot find the task's processes: they get a session of their own, and die with it. */
  diesWithParent?: boolean
}

interface SandboxScript {
  /** Their contents by path. Every account must be able to read them, and the task unable to change them. */
  files: Record<string, string | Buffer>
  /**
   * What goes before a command. The command starts in `/` and inherits the environment, and so do the programs before
   * it: set the task's own variables only behind them, since LD_PRELOAD would otherwise run its code outside.
   */
  prefix: string[]
}

export function sandboxScript(sandbox: Sandbox, start: Start): SandboxScript {
  const { dir } = start
  const { uid, gid } = start.uid === undefined ? start.starter : { uid: start.uid, gid: start.gid ?? start.uid }
  const others = 'root:x:0:0::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n'
  const files = {
    [`${dir}/sandbox`]: script(sandbox, start),
    [`${dir}/filter`]: SYSCALL_FILTER,
    // Many programs fail under a user id that has no name. And the machine's own accounts are not a guest's business.
    [`${dir}/passwd`]: `${ANONYMOUS_USER}:x:${uid}:${gid}::${SANDBOX_WORKSPACE}/home:/bin/sh\n${others}`,
    [`${dir}/group`]: `${ANONYMOUS_USER}:x:${gid}:\nroot:x:0:\nnogroup:x:65534:\n`,
  }
  return { files, prefix: ['/bin/sh', `${dir}/sandbox`] }
}

/** Whether a program that the sandbox finds on `searchPath`, or a library that it loads, may be the task's own. */
export function hasOwnPrograms({ image, software = [] }: Sandbox, searchPath: string): boolean {
  const folders = [...PROGRAM_PATHS, '/etc', ...searchPath.split(':')]
  const overlaps = ({ target }: Mount): boolean =>
    folders.some((folder) => isWithin(folder, target) || isWithin(target, folder))
  return image !== undefined || software.some(overlaps)
}

/** It builds bubblewrap's arguments from the last to the first. */
function script(sandbox: Sandbox, start: Start): string {
  const { software = [], image } = sandbox
  const prefix = start.uid !== undefined && (image !== undefined || software.length > 0) ? INNER_ROOT : ''
  const own = ownLayers(sandbox, start)
  const layers = [...own, ...outermostFirst(software).map((mount) => layerOf(mount))]
  const mayList = ({ mode }: Stats): boolean => (mode & LISTABLE_BY_ALL) === LISTABLE_BY_ALL
  const { options, sealing } = stackLayers(layers, { prefix, mayList, rebind: '--ro-bind-try' })
  const first = [namespaces(sandbox, start), prefix ? OUTER_ROOT : [], ...options.slice(0, own.length)].flat()
  // The task's own folders come after the secrets are hidden, so that no link of its own lies on the way to one.
  const last = [...options.slice(own.length), sealing, lastOptions(start, prefix)].flat()
  const words = (list: string[]): string => list.map(quote).join(' ')
  const hide = ({ path, isFolder }: HiddenPath): string => {
    const place = prefix + path
    const mount = isFolder ? ['--tmpfs', place, '--remount-ro', place] : ['--ro-bind', '/dev/null', place]
    return `[ ! -e ${quote(path)} ] || set -- ${words(mount)} "$@"`
  }
  return [
    `set -- ${words(last)} "$@"`,
    ...[KEY_LIST, ...sandbox.hidden].map(hide),
    ...(start.gpus ? [bindGpus(start.gpus, prefix)] : []),
    ...(start.gpus && image ? [bindDriver(prefix)] : []),
    `exec bwrap ${words(first)} "$@" ${FILTER_FD}< ${quote(`${start.dir}/filter`)}\n`,
  ].join('\n')
}

function namespaces({ network, launcher }: Sandbox, { diesWithParent }: Start): string[] {
  return [
    ['--unshare-pid', '--unshare-ipc', '--unshare-uts', '--unshare-cgroup-try'],
    network ? [] : ['--unshare-net'],
    launcher ? ['--as-pid-1', '--new-session', '--info-fd', INFO_FD] : [],
    diesWithParent ? ['--new-session', '--die-with-parent'] : [],
  ].flat()
}

/** All but the task's software. */
function ownLayers({ image, mounts, tmp, network, launcher, software = [] }: Sandbox, { dir, gpus }: Start): Layer[] {
  const machine = [
    gpus ? '/sys' : HARDWARE_PATHS,
    network ? [...RESOLVER_FILES, ...(image ? ['/etc/hosts'] : [])] : [],
  ].flat()
  const shown: Mount[] = [...machine.map((path) => ({ source: path, target: path, isOptional: true })), ...mounts]
  // An image needs to be told what kind of mount point to have. A sandbox with nothing of the task's needs no covers.
  const toLayers = (mount: Mount): Layer[] => {
    if (!image) return [{ ...layerOf(mount), folder: software.length > 0 ? mount.source : undefined }]
    const stats = orElse(undefined, () => statSync(mount.source))
    return stats ? [{ ...layerOf(mount), isFile: !stats.isDirectory() }] : []
  }
  return [
    ...(image ? [layerOf({ source: image, target: '/' })] : []),
    { target: '/proc', options: ['--proc'] },
    { target: '/dev', options: ['--dev'] },
    { target: '/dev/shm', options: ['--tmpfs'] },
    ...(launcher
      ? [
          { target: '/dev/mqueue', options: ['--mqueue'] },
          { target: LAUNCHER_FOLDER, options: ['--ro-bind', launcher] },
        ]
      : []),
    { target: '/tmp', options: ['--bind', tmp] },
    ...(image && gpus ? [{ target: DRIVER_FOLDER, options: ['--dir'] }] : []),
    ...shown.flatMap(toLayers),
    ...['passwd', 'group'].map((name) => ({
      target: `/etc/${name}`,
      options: ['--ro-bind', `${dir}/${name}`],
      isFile: true,
    })),
  ]
}

function layerOf({ source, target, isWritable, isOptional, isFile, hasRoom }: Mount): Layer {
  return {
    target,
    options: [`${isWritable ? '--bind' : '--ro-bind'}${isOptional ? '-try' : ''}`, source],
    folder: source,
    isFile,
    hasRoom,
  }
}

/** They make the sandbox's own folders read-only, and drop every right. */
function lastOptions({ uid, gid = uid }: Start, prefix: string): string[] {
  const readOnly = [`${prefix}/dev`, ...(prefix ? [prefix] : []), '/'].flatMap((path) => ['--remount-ro', path])
  const common = [...readOnly, '--chdir', '/', '--seccomp', FILTER_FD, '--cap-drop', 'ALL']
  // A user namespace would only rename root: to the files that it can see, the task would be root still.
  if (uid === undefined) return [...common, '--unshare-user-try', '--']
  const rights = ['CAP_SETUID', 'CAP_SETGID', ...(prefix ? ['CAP_SYS_CHROOT'] : [])].flatMap((cap) => [
    '--cap-add',
    cap,
  ])
  // bubblewrap makes /dev/shm for its starter alone, and has no option against that before 0.5.
  const openSharedMemory = ['/bin/sh', '-c', `chmod 1777 ${prefix}/dev/shm && exec "$@"`, 'peerbatch']
  const dropRights = prefix ? enterRootPrefix(prefix, { uid, gid: gid ?? uid }) : switchUidPrefix(uid)
  return [...common, ...rights, '--', ...openSharedMemory, ...dropRights]
}
