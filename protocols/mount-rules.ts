/** Where a part of a task's folder may appear. The worker loads this, so it must not load zod. */

/** Except for /usr/local, only a package manager writes to these. */
export const PROGRAM_PATHS = ['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/nix/store']

/** A sandbox has its own of these, and of all that is in them. */
export const SANDBOX_PATHS = ['/proc', '/dev', '/sys', '/peerbatch']

/** By their text alone. A folder is within itself. */
export function isWithin(path: string, top: string): boolean {
  return path.startsWith(top) && (path.length === top.length || path[top.length] === '/' || top.endsWith('/'))
}

export function hasMounts({ mounts = {} }: { mounts?: Record<string, string> }): boolean {
  return Object.keys(mounts).length > 0
}

/** In an image, the programs and settings are the task's own anyway. */
export function whyNoMountAt(path: string, { hasImage }: { hasImage: boolean }): string | undefined {
  const overlaps = (top: string): boolean => isWithin(path, top) || isWithin(top, path)
  if (SANDBOX_PATHS.some(overlaps)) return `nothing can be mounted at ${path}, as a task has its own`
  if (hasImage || ![...PROGRAM_PATHS, '/etc'].some(overlaps)) return undefined
  return `nothing can be mounted at ${path}, among a site's own programs and settings`
}

/** The part of the task's folder that is its $HOME, where a job mounts one. */
export function mountedHomeOf({
  env,
  mounts,
}: {
  env: Record<string, string>
  mounts?: Record<string, string>
}): string | undefined {
  return env.HOME === undefined ? undefined : mountedPathOf(env.HOME, mounts)
}

/** The path in the task's folder that a task finds at the absolute `path`. Undefined if no mount holds it. */
export function mountedPathOf(path: string, mounts: Record<string, string> = {}): string | undefined {
  const [top] = Object.keys(mounts)
    .filter((target) => isWithin(path, target))
    .sort((a, b) => b.length - a.length)
  return top === undefined ? undefined : `${mounts[top]}${path.slice(top.length)}`.replace(/^\.\//, '')
}
