/** Turns what `--image` names into a root file system in a folder on this machine. */
import { mkdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { globSync } from 'glob'
import { VariableName } from '../../../../protocols/notation.ts'
import { firstFew } from '../../../../protocols/units.ts'
import { ActionError, errorCode, errorMessage, InputError, isDiskFull } from '../../../base/errors.ts'
import { printable } from '../../wording/text.ts'
import type { UnpackedImage } from './flatten.ts'
import { ImageCache } from './image-cache.ts'
import { ImageError } from './image-error.ts'
import { type FileReference, parseReference, type RegistryReference } from './reference.ts'
import { unpackSavedImage } from './saved-image.ts'
import { unpackSif } from './sif.ts'
import { isSif } from './sif-header.ts'
import { Progress, Workspace } from './workspace.ts'

export interface LocalImage {
  /** A folder in the cache, which never changes. Its links are the image's own, and must not be followed here. */
  root: string
  variables: Record<string, string>
  /** Its WORKDIR. */
  workdir?: string
  /** Node's name: x64, arm64 */
  arch: string
}

export interface ImageOptions {
  /** Relative paths start here. */
  folder: string
  /** A folder for images alone. */
  cache: string
  /** This machine's, unless given. */
  arch?: string
  /** Use none of this account's logins. */
  isAnonymous?: boolean
  /** Ends the work, and removes what there is of it. */
  signal?: AbortSignal
  /** Is not called for an image that the cache has. */
  onProgress(doneBytes: number, totalBytes: number): void
  onRemark(text: string): void
}

interface Request {
  cache: ImageCache
  arch: string
  isAnonymous?: boolean
  signal: AbortSignal
  progress: Progress
}

export async function obtainImage(reference: string, options: ImageOptions): Promise<LocalImage> {
  const { arch = process.arch, isAnonymous, signal = new AbortController().signal } = options
  const cache = new ImageCache(options.cache)
  const progress = new Progress((done, total) => options.onProgress(Math.min(Math.round(done), total), total))
  const request = { cache, arch, isAnonymous, signal, progress }
  try {
    const source = parseReference(reference, options.folder)
    const image = await (source.kind === 'file' ? fromFile(source, request) : fromRegistry(source, request))
    await cache.removeUnused()
    return { ...image, variables: usableVariables(image.variables, reference, options) }
  } catch (error) {
    signal.throwIfAborted()
    const failure = (cause: string): string => printable(`cannot use the image ${reference}: ${cause}`)
    if (error instanceof ImageError) throw new InputError(failure(error.message))
    if (errorCode(error) === 'ENAMETOOLONG')
      throw new InputError(failure('a name or path in it is too long for this disk'))
    if (isDiskFull(error)) throw new ActionError(failure(`${errorMessage(error)}. Make room for ${options.cache}`))
    throw error
  }
}

/** Docker takes names such as `discovery.type`, which a shell cannot set, and so no job. */
function usableVariables(
  variables: Record<string, string>,
  reference: string,
  { onRemark }: ImageOptions,
): Record<string, string> {
  const unusable = Object.keys(variables).filter((name) => !VariableName.safeParse(name).success)
  if (unusable.length > 0) {
    onRemark(
      printable(`these variables of ${reference} are left out, as a shell cannot set them: ${firstFew(unusable)}`),
    )
  }
  return Object.fromEntries(Object.entries(variables).filter(([name]) => !unusable.includes(name)))
}

async function fromRegistry(source: RegistryReference, request: Request): Promise<LocalImage> {
  const { cache, arch, isAnonymous, signal, progress } = request
  const [{ RegistryClient }, { pull, resolveManifest }] = await Promise.all([
    import('./registry-client.ts'),
    import('./pull.ts'),
  ])
  signal.throwIfAborted()
  const client = new RegistryClient(source, { isAnonymous })
  const close = (): Promise<void> => client.close()
  signal.addEventListener('abort', close)
  try {
    const manifest = await resolveManifest(client, source.version, arch)
    // The config names every layer by its digest, so its own digest names the whole image.
    const { digest } = manifest.config
    const cached = cache.find(digest)
    if (cached?.arch === arch) return cached
    return await cache.withScratch(async (folder) => {
      const workspace = new Workspace(folder, signal)
      return publish(await pull(client, manifest, arch, workspace, progress), digest, workspace, request)
    })
  } finally {
    signal.removeEventListener('abort', close)
    await close()
  }
}

async function fromFile({ path, name }: FileReference, request: Request): Promise<LocalImage> {
  const { cache, arch, signal, progress } = request
  const describe = (): string => JSON.stringify([name, arch, statOf(path)])
  const stat = describe()
  return (
    cache.findByStat(stat) ??
    cache.withScratch(async (folder) => {
      const workspace = new Workspace(folder, signal)
      const unpacked = (await isSif(path))
        ? await unpackSif(path, arch, workspace, progress)
        : await unpackSavedImage({ path, name, arch }, workspace, progress)
      if (describe() !== stat) throw new ImageError('it changed while it was read. Submit again once it is complete')
      const image = cache.find(unpacked.digest) ?? (await publish(unpacked, unpacked.digest, workspace, request))
      cache.noteStat(stat, unpacked.digest)
      return image
    })
  )
}

/** Differs after any change to the file, or to a file of the layout folder. */
function statOf(path: string): string[] {
  const stats = statSync(path)
  if (!stats.isFile() && !stats.isDirectory()) throw new ImageError('it is a pipe or a device. Save it to a file first')
  const files = stats.isFile() ? [path] : globSync(['*.json', 'blobs/*/*'], { cwd: path, absolute: true }).sort()
  return files.map((file) => {
    const { dev, ino, size, mtimeNs, ctimeNs } = statSync(file, { bigint: true })
    return [file, dev, ino, size, mtimeNs, ctimeNs].join(' ')
  })
}

async function publish(
  { tree, workdir, readVariables }: UnpackedImage,
  digest: string,
  workspace: Workspace,
  { cache, arch }: Request,
): Promise<LocalImage> {
  const lacks = (program: string): ImageError =>
    new ImageError(
      `it has no ${program}, through which a task is started. Build it on a base that has, such as busybox`,
    )
  if (!tree.isProgram('/bin/sh')) throw lacks('/bin/sh')
  if (!tree.isProgram('/usr/bin/env') && !tree.isProgram('/bin/env')) throw lacks('/usr/bin/env or /bin/env')
  const built = workspace.newPath()
  mkdirSync(built, { mode: 0o700 })
  const root = join(built, 'root')
  tree.write(root)
  return cache.publish(built, digest, { variables: await readVariables(root), workdir, arch })
}
