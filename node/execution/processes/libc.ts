/** The functions of Linux's C library that Node does not offer, through the optional package koffi. */

const PROTOTYPES = {
  spawn: 'int posix_spawn(int *, const char *, void *, void *, const char **, const char **)',
  initAttributes: 'int posix_spawnattr_init(void *)',
  setFlags: 'int posix_spawnattr_setflags(void *, short)',
  setDefaultSignals: 'int posix_spawnattr_setsigdefault(void *, void *)',
  setBlockedSignals: 'int posix_spawnattr_setsigmask(void *, void *)',
  initActions: 'int posix_spawn_file_actions_init(void *)',
  addOpen: 'int posix_spawn_file_actions_addopen(void *, int, const char *, int, unsigned int)',
  addDup: 'int posix_spawn_file_actions_adddup2(void *, int, int)',
  addChdir: 'int posix_spawn_file_actions_addchdir_np(void *, const char *)',
  destroyActions: 'int posix_spawn_file_actions_destroy(void *)',
  wait4: 'int wait4(int, int *, int, void *)',
  pipe: 'int pipe2(int *, int)',
  fcntl: 'int fcntl(int, int, int)',
  getrlimit: 'int getrlimit(int, void *)',
  setrlimit: 'int setrlimit(int, void *)',
}

/** Each of these is the same in glibc and musl, on every processor that Node runs on. */
export const POSIX_SPAWN = { SETSIGDEF: 0x04, SETSIGMASK: 0x08, SETSID: 0x80 }
export const O_CLOEXEC = 0o2000000
export const F_SETFL = 4
export const RLIMIT_LOCKS = 10
export const WNOHANG = 1
/** More than either library needs for any of its opaque structures. */
export const OPAQUE_BYTES = 1024

export type Libc = Record<keyof typeof PROTOTYPES, (...args: unknown[]) => number>

/** Undefined off Linux, without koffi, or where a function is missing, as in glibc before 2.29. */
export async function loadLibc(): Promise<Libc | undefined> {
  if (process.platform !== 'linux') return undefined
  try {
    const library = (await import('koffi')).default.load(null)
    const functions = Object.entries(PROTOTYPES).map(([name, prototype]) => [name, library.func(prototype)])
    return Object.fromEntries(functions)
  } catch {
    return undefined
  }
}
