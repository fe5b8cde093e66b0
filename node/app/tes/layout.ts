/**
 * Which parts of a task's container are its own. The image is read-only, so whatever a task reads or writes is mounted
 * from its folder. As much as possible is: the topmost folder on each path that would hide nothing of an image.
 */
import { posix } from 'node:path'
import { isWithin } from '../../../protocols/mount-rules.ts'
import type { TesExecutor, TesTask } from '../../../protocols/tes.ts'
import { isPattern, literalStart, plainPath, whyNoFileAt } from '../../../protocols/tes-paths.ts'
import { foldersAbove } from '../../../protocols/tree.ts'

/** What must be known of an image for this. All paths are absolute. */
export interface ImageOutline {
  workdir?: string
  /** The folders that hold more than hidden files. */
  filledFolders: string[]
  links: string[]
}

export interface Layout {
  /** None lies in another. */
  mounts: string[]
  /** They are there before the first executor starts. */
  folders: string[]
  /** Files to be written in a folder of the image. Each is mounted by itself, and so must start as an empty file. */
  placeholders: string[]
}

/** `images` has one for each executor. */
export function layoutOf(task: TesTask, images: ImageOutline[]): Layout {
  const { inputs = [], outputs = [], volumes = [], executors } = task
  const folders = volumes.map(plainPath)
  const files = executors.flatMap((executor) => Object.values(logFilesOf(executor)))
  for (const output of outputs) {
    const path = plainPath(output.path)
    if (isPattern(output)) folders.push(literalStart(path).replace(/\/[^/]*$/, ''))
    else (output.type === 'DIRECTORY' ? folders : files).push(path)
  }
  const workdirs = executors.flatMap((executor, at) => workdirOf(executor, images[at]) ?? [])

  const freeTopOf = freeTopFinder(images)
  const wanted = new Set([
    ...[...folders, ...inputs.map(({ path }) => plainPath(path))].map((path) => freeTopOf(path) ?? path),
    ...[...workdirs.filter((path) => !whyNoFileAt(path)), ...files.map(posix.dirname)].flatMap(
      (folder) => freeTopOf(folder) ?? [],
    ),
  ])
  const mounts = [...wanted].filter((path) => !foldersAbove(path).some((folder) => wanted.has(folder)))
  const isMounted = (path: string): boolean => mounts.some((top) => isWithin(path, top))
  const placeholders = [...new Set(files)].filter((path) => !isMounted(path))
  return {
    mounts: [...mounts, ...placeholders],
    folders: [...new Set([...folders, ...[...workdirs, ...files.map(posix.dirname)].filter(isMounted)])],
    placeholders,
  }
}

export function workdirOf({ workdir }: TesExecutor, image: ImageOutline | undefined): string | undefined {
  const path = workdir || image?.workdir
  return path && plainPath(posix.resolve('/', path))
}

/** Leaves out what is no file, such as /dev/null. */
export function logFilesOf({ stdout, stderr }: TesExecutor): { stdout?: string; stderr?: string } {
  const named = Object.entries({ stdout, stderr }).map(([log, path = '']) => [log, plainPath(path)] as const)
  return Object.fromEntries(named.filter(([, path]) => !whyNoFileAt(path)))
}

/** Gives the topmost of a path and the folders above it at which no image has anything to hide. */
function freeTopFinder(images: ImageOutline[]): (path: string) => string | undefined {
  const filled = new Set(images.flatMap((image) => image.filledFolders))
  const links = new Set(images.flatMap((image) => image.links))
  // A task never sees its image's /tmp.
  filled.delete('/tmp')
  return (path) => {
    if (path === '/') return undefined
    const top = [...foldersAbove(path).slice(1), path].find((folder) => !filled.has(folder))
    return top && !links.has(top) ? top : undefined
  }
}
