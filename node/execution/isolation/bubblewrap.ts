/**
 * A bubblewrap sandbox, as a script and its files, so that a batch system's job can carry it to another machine.
 * The sandbox starts empty, and gets the system's programs read-only and one folder to write in.
 * It uses only what bubblewrap 0.4 has, which is what RHEL 8 ships.
 */
import { quote } from '../../base/shell-words.ts'
import { bindGpus, type Gpus } from './gpu-devices.ts'
import { SYSCALL_FILTER } from './syscall-filter.ts'
import { systemPaths } from './system-paths.ts'
import type { Cover } from './visibility.ts'

/** Where a task finds its area. */
export const AREA_MOUNT = '/peerbatch'
/** The name of a task that has no account. */
export const STRANGER = 'guest'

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
const KEY_LIST: Cover = { path: '/proc/keys', isFolder: false }
const FILTER_FD = '9'
/** bubblewrap makes /dev/shm for its starter alone, and has no option against that before 0.5. */
const OPEN_SHARED_MEMORY = ['/bin/sh', '-c', 'chmod 1777 /dev/shm && exec "$@"', 'peerbatch']

export interface Sandbox {
  /** Holds the folders `task`, `home` and `tmp`, and is all that the task can write to. */
  area: string
  /** Whether the task shares the machine's network. Otherwise it has a loopback of its own. */
  network: boolean
  /** More that the task may read. */
  paths: string[]
  /** Covered up, where they exist. Each must lie in what the task may read. */
  hidden: Cover[]
  gpus?: Gpus
  /** The account that starts the sandbox. */
  starter: { uid: number; gid: number }
  /** Whom the task runs as. Required when root starts the sandbox, and impossible for anyone else. */
  uid?: number
  /** For a starter that cannot find the task's processes: they get a session of their own, and die with it. */
  diesWithParent?: boolean
}

export interface SandboxPlan {
  /** Their contents by path. Every account must be able to read them, and the task unable to change them. */
  files: Record<string, string | Buffer>
  /**
   * What goes before a command. The command starts in `/` and inherits the environment, and so do the programs before
   * it: set the task's own variables only behind them, since LD_PRELOAD would otherwise run its code outside.
   */
  prefix: string[]
}

/** `dir` is where its files will lie. */
export function planSandbox(sandbox: Sandbox, dir: string): SandboxPlan {
  const { uid, gid } = sandbox.uid === undefined ? sandbox.starter : { uid: sandbox.uid, gid: sandbox.uid }
  const others = 'root:x:0:0::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n'
  const files = {
    [`${dir}/sandbox`]: script(sandbox, dir),
    [`${dir}/filter`]: SYSCALL_FILTER,
    // Many programs fail under a user id that has no name. And the machine's own accounts are not a guest's business.
    [`${dir}/passwd`]: `${STRANGER}:x:${uid}:${gid}::${AREA_MOUNT}/home:/bin/sh\n${others}`,
    [`${dir}/group`]: `${STRANGER}:x:${gid}:\nroot:x:0:\nnogroup:x:65534:\n`,
  }
  return { files, prefix: ['/bin/sh', `${dir}/sandbox`] }
}

/** What root puts before a command to run it as `uid`, in no group but that number, and with no way back. */
export function strangerPrefix(uid: number): string[] {
  return ['setpriv', `--reuid=${uid}`, `--regid=${uid}`, '--clear-groups', '--inh-caps=-all', '--no-new-privs', '--']
}

/** It builds bubblewrap's arguments from the last to the first. */
function script(sandbox: Sandbox, dir: string): string {
  const words = (list: string[]): string => list.map(quote).join(' ')
  const cover = ({ path, isFolder }: Cover): string => {
    const mount = isFolder ? ['--tmpfs', path, '--remount-ro', path] : ['--ro-bind', '/dev/null', path]
    return `[ ! -e ${quote(path)} ] || set -- ${words(mount)} "$@"`
  }
  return [
    `set -- ${words(sealing(sandbox))} "$@"`,
    ...[KEY_LIST, ...sandbox.hidden].map(cover),
    ...(sandbox.gpus ? [bindGpus(sandbox.gpus)] : []),
    `exec bwrap ${words([...namespaces(sandbox), ...mounts(sandbox, dir)])} "$@" ${FILTER_FD}< ${quote(`${dir}/filter`)}\n`,
  ].join('\n')
}

function namespaces({ network, diesWithParent }: Sandbox): string[] {
  return [
    ['--unshare-pid', '--unshare-ipc', '--unshare-uts', '--unshare-cgroup-try'],
    network ? [] : ['--unshare-net'],
    diesWithParent ? ['--new-session', '--die-with-parent'] : [],
  ].flat()
}

function mounts({ area, network, paths, gpus, uid }: Sandbox, dir: string): string[] {
  const readable = [systemPaths(), gpus ? '/sys' : HARDWARE_PATHS, network ? RESOLVER_FILES : [], paths].flat()
  return [
    ['--proc', '/proc', '--dev', '/dev', '--tmpfs', '/dev/shm'],
    ['--bind', area, AREA_MOUNT, '--bind', `${area}/tmp`, '/tmp'],
    uid === undefined ? [] : parentsOf(readable).flatMap((parent) => ['--dir', parent]),
    readable.flatMap((path) => ['--ro-bind-try', path, path]),
    ['passwd', 'group'].flatMap((name) => ['--ro-bind', `${dir}/${name}`, `/etc/${name}`]),
  ].flat()
}

function sealing({ uid }: Sandbox): string[] {
  return [
    ['--remount-ro', '/dev', '--remount-ro', '/', '--chdir', '/', '--seccomp', FILTER_FD, '--cap-drop', 'ALL'],
    // A user namespace would only rename root: to the files that it can see, the task would be root still.
    uid === undefined
      ? ['--unshare-user-try', '--']
      : ['--cap-add', 'CAP_SETUID', '--cap-add', 'CAP_SETGID', '--', ...OPEN_SHARED_MEMORY, ...strangerPrefix(uid)],
  ].flat()
}

/** Left to itself, bubblewrap makes a mount's parents for their owner alone. */
function parentsOf(paths: string[]): string[] {
  const parents = paths.flatMap((path) => [...path.matchAll(/(?!^)\//g)].map(({ index }) => path.slice(0, index)))
  return [...new Set(parents)]
}
