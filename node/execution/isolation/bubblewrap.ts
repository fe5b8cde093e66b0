/**
 * A bubblewrap sandbox, as a script and its files, so that a batch system's job can carry it to another machine.
 * The sandbox starts empty, and gets what the launch plan mounts.
 * It uses only what bubblewrap 0.4 has, which is what RHEL 8 ships.
 */
import { quote } from '../../base/shell-words.ts'
import { switchUidPrefix, type UnixIds } from './accounts.ts'
import { bindGpus, type Gpus } from './gpu-devices.ts'
import { SYSCALL_FILTER } from './syscall-filter.ts'
import type { HiddenPath, Mount } from './visibility.ts'

/** Where a task finds its workspace. */
export const SANDBOX_WORKSPACE = '/peerbatch'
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
/** bubblewrap makes /dev/shm for its starter alone, and has no option against that before 0.5. */
const OPEN_SHARED_MEMORY = ['/bin/sh', '-c', 'chmod 1777 /dev/shm && exec "$@"', 'peerbatch']

export interface Sandbox {
  /** Beyond these, every sandbox has a /proc and a /dev of its own, and what describes the processors. */
  mounts: Mount[]
  /** The host's folder that is mounted at /tmp. */
  tmp: string
  /** Each must lie within one of the mounts. */
  hidden: HiddenPath[]
  /** Whether the task shares the machine's network. Otherwise it has a loopback of its own. */
  network: boolean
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
  const { uid, gid } = start.uid === undefined ? start.starter : { uid: start.uid, gid: start.uid }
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

/** It builds bubblewrap's arguments from the last to the first. */
function script(sandbox: Sandbox, start: Start): string {
  const words = (list: string[]): string => list.map(quote).join(' ')
  const hide = ({ path, isFolder }: HiddenPath): string => {
    const mount = isFolder ? ['--tmpfs', path, '--remount-ro', path] : ['--ro-bind', '/dev/null', path]
    return `[ ! -e ${quote(path)} ] || set -- ${words(mount)} "$@"`
  }
  return [
    `set -- ${words(lastOptions(start))} "$@"`,
    ...[KEY_LIST, ...sandbox.hidden].map(hide),
    ...(start.gpus ? [bindGpus(start.gpus)] : []),
    `exec bwrap ${words([...namespaces(sandbox, start), ...mountOptions(sandbox, start)])} "$@" ${FILTER_FD}< ${quote(`${start.dir}/filter`)}\n`,
  ].join('\n')
}

function namespaces({ network }: Sandbox, { diesWithParent }: Start): string[] {
  return [
    ['--unshare-pid', '--unshare-ipc', '--unshare-uts', '--unshare-cgroup-try'],
    network ? [] : ['--unshare-net'],
    diesWithParent ? ['--new-session', '--die-with-parent'] : [],
  ].flat()
}

function mountOptions({ mounts, tmp, network }: Sandbox, { dir, gpus, uid }: Start): string[] {
  const machine = [gpus ? '/sys' : HARDWARE_PATHS, network ? RESOLVER_FILES : []].flat()
  const all: Mount[] = [
    ...machine.map((path) => ({ source: path, target: path, isOptional: true })),
    ...mounts,
    ...['passwd', 'group'].map((name) => ({ source: `${dir}/${name}`, target: `/etc/${name}` })),
  ]
  return [
    ['--proc', '/proc', '--dev', '/dev', '--tmpfs', '/dev/shm', '--bind', tmp, '/tmp'],
    uid === undefined ? [] : parentsOf(all.map(({ target }) => target)).flatMap((parent) => ['--dir', parent]),
    all.flatMap(({ source, target, isWritable, isOptional }) => {
      return [`${isWritable ? '--bind' : '--ro-bind'}${isOptional ? '-try' : ''}`, source, target]
    }),
  ].flat()
}

/** They make the sandbox's own folders read-only, and drop every right. */
function lastOptions({ uid }: Start): string[] {
  return [
    ['--remount-ro', '/dev', '--remount-ro', '/', '--chdir', '/', '--seccomp', FILTER_FD, '--cap-drop', 'ALL'],
    // A user namespace would only rename root: to the files that it can see, the task would be root still.
    uid === undefined
      ? ['--unshare-user-try', '--']
      : ['--cap-add', 'CAP_SETUID', '--cap-add', 'CAP_SETGID', '--', ...OPEN_SHARED_MEMORY, ...switchUidPrefix(uid)],
  ].flat()
}

/** Left to itself, bubblewrap makes a mount's parents for their owner alone. */
function parentsOf(paths: string[]): string[] {
  const parents = paths.flatMap((path) => [...path.matchAll(/(?!^)\//g)].map(({ index }) => path.slice(0, index)))
  return [...new Set(parents)]
}
