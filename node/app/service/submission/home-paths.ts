/**
 * Finds the jobs that name files of this site, and so would fail elsewhere.
 * It goes by the listings of a few folders at the top, and never follows a user's path to see what is there.
 */

import { readdir, stat } from 'node:fs/promises'
import { posix } from 'node:path'
import { isStandIn } from '../../../../protocols/cloud.ts'
import { specOfStep } from '../../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { isWithin, mountedPathOf } from '../../../../protocols/mount-rules.ts'
import type { SiteConfig } from '../../../../protocols/site-config.ts'
import { foldersAbove } from '../../../../protocols/tree.ts'
import { OWNER } from '../../../../protocols/users.ts'
import { permits } from '../../../../src/context/neighbours.ts'
import { namedPaths } from '../../../../src/model/jobs/named-paths.ts'
import type { HomePaths } from '../../../../src/model/records/home.ts'
import { systemPaths } from '../../../execution/isolation/system-paths.ts'
import type { Storage } from '../../../site/storage.ts'

export interface HomePathComponents {
  config: Pick<SiteConfig, 'name' | 'isolation' | 'cloud'>
  storage: Pick<Storage, 'users'>
}

/** A task finds these at any site, besides the system's programs and settings. */
const EVERYWHERE = ['/etc/passwd', '/etc/group', '/etc/resolv.conf', '/proc', '/sys']
/** Most machines have these folders, so only what is in them is this site's own. */
const COMMON = new Set('/ /etc /tmp /var /var/tmp /dev /dev/shm /run /home /Users /mnt /media /Volumes /srv'.split(' '))
/** A character at which the shell or the program expands a name. */
const VARYING = /[$*?[{%]/
const READABLE_BY_ALL = 0o005

/** How much of the machine a user's tasks see: all, what every account may, or a sandbox. */
type Visibility = 'all' | 'public' | 'sandbox'

/** `written` is the spec as its user gave it, and `spec` has the site's defaults. */
export async function homePathsOf(
  site: HomePathComponents,
  user: string,
  written: JobSpec,
  spec: JobSpec,
): Promise<HomePaths> {
  const { config } = site
  const visibility = visibilityOf(site, user)
  const isOwn = ownFilesTest(config.isolation.paths, visibility)
  const firstIn = async (part: JobSpec, { placement: chosen }: JobSpec): Promise<string | undefined> => {
    const { sites, excludeSites: except } = part.placement
    const mayRunHere = permits({ only: sites === 'any' ? undefined : sites, except }, config.name)
    if (chosen.sites || part.workdir || !mayRunHere) return undefined
    const travels = (path: string): boolean =>
      mountedPathOf(posix.normalize(path), part.mounts) !== undefined ||
      (part.software ?? []).some((top) => !top.partial && isWithin(posix.normalize(path), top.path))
    const paths = [...namedPaths(part)].filter((path) => !travels(path))
    // In an image a path names the image's own file, unless the site shows its own there.
    if (part.image)
      return paths
        .find((path) => config.isolation.paths.some((top) => isWithin(path, top)))
        ?.slice(0, LIMITS.nameLength)
    for (const path of paths) if (await isOwn(posix.normalize(path))) return path.slice(0, LIMITS.nameLength)
    return visibility === 'sandbox' ? undefined : leftInTemporaryFolder(paths)?.slice(0, LIMITS.nameLength)
  }
  const ofSteps: [string, string][] = []
  for (const step of Object.keys(spec.steps ?? {})) {
    const path = await firstIn(specOfStep(spec, step), specOfStep(written, step))
    if (path) ofSteps.push([step, path])
  }
  const homePath = spec.steps ? undefined : await firstIn(spec, written)
  if (!homePath && ofSteps.length === 0) return {}
  const hasLocalInstances = (config.cloud && isStandIn(config.cloud)) || undefined
  return { homePath, homePathsOfSteps: spec.steps && ofSteps, hasLocalInstances }
}

/** The answer shows in the job's history, so it must rest on nothing that the user's own tasks could not see. */
function visibilityOf({ config, storage }: HomePathComponents, user: string): Visibility {
  const { kind } = config.isolation
  if (user === OWNER || kind === 'none') return 'all'
  return kind === 'account' || storage.users.accountOf(user) ? 'public' : 'sandbox'
}

/** `shown` is what the site adds to its sandboxes. */
function ownFilesTest(shown: string[], visibility: Visibility): (path: string) => Promise<boolean> {
  const everywhere = [...systemPaths(), ...EVERYWHERE]
  const listings = new Map<string, Promise<Set<string>>>()
  const namesIn = (folder: string): Promise<Set<string>> => {
    const names = listings.get(folder) ?? list(folder, visibility).then((found) => new Set(found))
    listings.set(folder, names)
    return names
  }
  return async (path) => {
    if (everywhere.some((top) => isWithin(path, top))) return false
    if (shown.some((top) => isWithin(path, top))) return true
    if (visibility === 'sandbox') return false
    let folder = '/'
    for (const name of path.split('/').filter(Boolean)) {
      const entry = posix.join(folder, name)
      if (!COMMON.has(entry)) return folder !== '/dev' && isAmong(name, await namesIn(folder), folder)
      folder = entry
    }
    return false
  }
}

/** Anything may lie in a folder for temporary files, and a name that varies there is likely a task's own. */
function isAmong(name: string, names: Set<string>, folder: string): boolean {
  const at = name.search(VARYING)
  if (at < 0) return names.has(name)
  const isPattern = at > 0 && '*?['.includes(name.charAt(at))
  return (
    (isPattern || !isTemporary(folder)) &&
    folder !== '/' &&
    [...names].some((other) => other.startsWith(name.slice(0, at)))
  )
}

/**
 * A scratch file is written and then read, so it is named twice. One that is named once is left for the user to find,
 * and a sandbox's /tmp is deleted with its task.
 */
function leftInTemporaryFolder(paths: string[]): string | undefined {
  const mentions = new Map<string, number>()
  for (const path of paths.filter((path) => /^(\/var)?\/tmp\/[^$*?[{%]+$/.test(path))) {
    for (const part of [path, ...foldersAbove(path)]) mentions.set(part, (mentions.get(part) ?? 0) + 1)
  }
  return paths.find((path) => mentions.get(path) === 1 && !isTemporary(path))
}

function isTemporary(folder: string): boolean {
  return folder.endsWith('/tmp') || folder === '/dev/shm'
}

async function list(folder: string, visibility: Visibility): Promise<string[]> {
  try {
    const isOpen = visibility === 'all' || ((await stat(folder)).mode & READABLE_BY_ALL) === READABLE_BY_ALL
    return isOpen ? await readdir(folder) : []
  } catch {
    return []
  }
}
