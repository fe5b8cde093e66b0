/**
 * The command line of a bubblewrap sandbox. Pure, so that a batch system's wrapper can carry it to another machine.
 * The sandbox starts empty, and gets the system's folders read-only and one folder to write in.
 */

/** Where a task finds its area. */
export const AREA_MOUNT = '/peerbatch'

/** Programs, libraries and their settings. Those that a machine lacks are left out. */
export const SYSTEM_PATHS = ['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/etc', '/opt', '/nix/store']

/** Libraries size their thread pools by these. */
const HARDWARE_PATHS = ['/sys/devices/system/cpu', '/sys/devices/system/node']
/** Where /etc/resolv.conf may lead. The folders around them hold sockets. */
const RESOLVER_FILES = ['systemd/resolve/stub-', 'systemd/resolve/', 'NetworkManager/', 'resolvconf/'].map(
  (start) => `/run/${start}resolv.conf`,
)
const NVIDIA_DEVICES = ['/dev/nvidiactl', '/dev/nvidia-uvm', '/dev/nvidia-uvm-tools']

export interface Sandbox {
  /** Holds the folders `task`, `home` and `tmp`, and is all that the task can write to. */
  area: string
  /** Whether the task shares the machine's network. Otherwise it has a loopback of its own. */
  network: boolean
  /** More that the task may read. */
  paths: string[]
  /** Covered up. Each must exist, and lie in what the task may read. */
  hidden?: { path: string; isFolder: boolean }[]
  /** Files that stand in for the machine's, by their path in the sandbox. */
  replaced?: Record<string, string>
  /** NVIDIA's device files, as in /dev/nvidia0. */
  gpuFiles?: string[]
  /** Whom the task runs as. Required when root starts the sandbox, and impossible for anyone else. */
  uid?: number
  /** For a starter that cannot find the task's processes: they get a session of their own, and die with it. */
  diesWithParent?: boolean
  /** Keeps the task from making user namespaces of its own. Needs bubblewrap 0.8, and no `uid`. */
  forbidsNesting?: boolean
}

/**
 * What goes before a command. The command starts in `/` and inherits the environment, and so do the programs named
 * here: set the task's own variables only behind them, since LD_PRELOAD would otherwise run its code outside.
 */
export function sandboxPrefix(sandbox: Sandbox): string[] {
  const { area, network, paths, hidden = [], replaced = {}, gpuFiles = [], uid, diesWithParent } = sandbox
  const hasGpus = gpuFiles.length > 0
  const readable = [SYSTEM_PATHS, hasGpus ? '/sys' : HARDWARE_PATHS, network ? RESOLVER_FILES : [], paths].flat()
  return [
    ['bwrap', '--unshare-pid', '--unshare-ipc', '--unshare-uts', '--unshare-cgroup-try'],
    network ? [] : ['--unshare-net'],
    diesWithParent ? ['--new-session', '--die-with-parent'] : [],
    sandbox.forbidsNesting ? ['--unshare-user', '--disable-userns'] : [],
    ['--proc', '/proc', '--dev', '/dev', '--tmpfs', '/dev/shm'],
    ['--bind', area, AREA_MOUNT, '--bind', `${area}/tmp`, '/tmp'],
    uid === undefined ? [] : [...parentsOf(readable).flatMap((dir) => ['--dir', dir]), '--chmod', '1777', '/dev/shm'],
    readable.flatMap((path) => ['--ro-bind-try', path, path]),
    hidden.flatMap(({ path, isFolder }) => {
      return isFolder ? ['--tmpfs', path, '--remount-ro', path] : ['--ro-bind', '/dev/null', path]
    }),
    Object.entries(replaced).flatMap(([path, file]) => ['--ro-bind', file, path]),
    (hasGpus ? [...NVIDIA_DEVICES, ...gpuFiles] : []).flatMap((path) => ['--dev-bind-try', path, path]),
    ['--remount-ro', '/dev', '--remount-ro', '/', '--chdir', '/', '--cap-drop', 'ALL'],
    // A user namespace would only rename root: to the files that it can see, the task would be root still.
    uid === undefined
      ? ['--unshare-user-try', '--']
      : ['--cap-add', 'CAP_SETUID', '--cap-add', 'CAP_SETGID', '--', ...strangerPrefix(uid)],
  ].flat()
}

/** What root puts before a command to run it as `uid`, in no group but that number, and with no way back. */
export function strangerPrefix(uid: number): string[] {
  return ['setpriv', `--reuid=${uid}`, `--regid=${uid}`, '--clear-groups', '--inh-caps=-all', '--no-new-privs', '--']
}

/** Left to itself, bubblewrap makes a mount's parents for their owner alone. */
function parentsOf(paths: string[]): string[] {
  const parents = paths.flatMap((path) => [...path.matchAll(/(?!^)\//g)].map(({ index }) => path.slice(0, index)))
  return [...new Set(parents)]
}
