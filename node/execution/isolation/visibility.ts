/** What a sandbox shows of its host. Secrets stay hidden even in the folders that it shows, and behind any link. */
import { lstatSync, readlinkSync, realpathSync, statSync } from 'node:fs'
import { join, relative } from 'node:path'
import { isWithin } from '../../../protocols/mount-rules.ts'
import { orElse } from '../../base/errors.ts'
import { systemPaths } from './system-paths.ts'

/** As many as Linux follows. */
const MOST_LINKS = 40

export interface Mount {
  /** On the host. */
  source: string
  /** In the sandbox. */
  target: string
  isWritable?: boolean
  isFile?: boolean
  /** It is left out where the host has no `source`. */
  isOptional?: boolean
  /** Its mount point is made beforehand. */
  hasRoom?: boolean
  /** Outside a sandbox, its entries cover only their originals, and the rest of that folder shows. */
  isPartial?: boolean
}

/** A path in the sandbox that an empty file or folder is mounted over. */
export interface HiddenPath {
  path: string
  isFolder: boolean
}

/** All that a task is shown, from the bottom up. */
interface Shown {
  image?: string
  mounts: Mount[]
  hidden?: HiddenPath[]
  software?: Mount[]
}

export interface VisiblePaths {
  /** The machine's programs, libraries and settings. */
  system: string[]
  /** Those of `isolation.paths` that are not themselves secret. */
  paths: string[]
  /** The secrets that lie within either. */
  hidden: HiddenPath[]
}

export function visiblePaths(shared: string[], secrets: string[]): VisiblePaths {
  const system = systemPaths()
  const realSecrets = [...new Set(secrets.flatMap(resolved))]
  const isPublic = (real: string): boolean => !realSecrets.some((secret) => isWithin(real, secret))
  const paths = shared.filter((path) => resolved(path).some(isPublic))
  return { system, paths, hidden: placesOf(realSecrets, [...system, ...paths]) }
}

/** Where the file lies that a sandbox shows at `path`. Undefined if it shows nothing of the host's there. */
export function hostPathOf(path: string, { image, mounts, hidden = [], software = [] }: Shown): string | undefined {
  const inLastOf = (layers: Mount[]): string | undefined => {
    const mount = layers.findLast(({ target }) => isWithin(path, target))
    return mount && join(mount.source, relative(mount.target, path))
  }
  const isHidden = hidden.some((secret) => isWithin(path, secret.path))
  return (
    inLastOf(outermostFirst(software)) ?? (isHidden ? undefined : (inLastOf(mounts) ?? (image && join(image, path))))
  )
}

/** As `hostPathOf`, with links followed as the task would follow them: an absolute one leads to what the task is shown. */
export function followedHostPathOf(path: string, shown: Shown): string | undefined {
  const parts = path.split('/')
  let reached = '/'
  for (let links = 0, part = parts.shift(); part !== undefined; part = parts.shift()) {
    const next = join(reached, part)
    const isTop =
      shown.mounts.some(({ target }) => target === next) || shown.software?.some(({ target }) => isWithin(target, next))
    const onHost = isTop ? undefined : hostPathOf(next, shown)
    const isLink = onHost && orElse(false, () => lstatSync(onHost, { throwIfNoEntry: false })?.isSymbolicLink())
    if (!isLink) reached = next
    else if (++links > MOST_LINKS) return undefined
    else {
      const link = readlinkSync(onHost)
      if (link.startsWith('/')) reached = '/'
      parts.unshift(...link.split('/'))
    }
  }
  return hostPathOf(reached, shown)
}

export function outermostFirst(mounts: Mount[]): Mount[] {
  return mounts.toSorted((a, b) => a.target.length - b.target.length)
}

/** Every place where a secret, given by its real path, would show if the `readable` folders were each mounted under their own name. */
function placesOf(secrets: string[], readable: string[]): HiddenPath[] {
  const folders = secrets.filter((secret) => statSync(secret, { throwIfNoEntry: false })?.isDirectory())
  const outermost = secrets.filter((secret) => !folders.some((other) => other !== secret && isWithin(secret, other)))
  return readable.flatMap((top) =>
    resolved(top).flatMap((realTop) =>
      outermost
        .filter((secret) => isWithin(secret, realTop))
        .map((secret) => ({ path: join(top, relative(realTop, secret)), isFolder: folders.includes(secret) })),
    ),
  )
}

/** Empty for what is missing, or out of this process's reach and so of its tasks'. */
function resolved(path: string): string[] {
  return orElse([], () => [realpathSync.native(path)])
}
