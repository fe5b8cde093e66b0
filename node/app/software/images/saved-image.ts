/** Images on this machine's disk: `docker save` archives, OCI archives and OCI layout folders. */
import { createReadStream, readFileSync, statSync } from 'node:fs'
import { join, posix } from 'node:path'
import { Readable } from 'node:stream'
import { finished } from 'node:stream/promises'
import { z } from 'zod'
import { firstFew } from '../../../../protocols/units.ts'
import { decompressed } from './decompress.ts'
import { checkDigest, checked, digestOf } from './digest.ts'
import { flatten, type UnpackedImage } from './flatten.ts'
import { ImageError } from './image-error.ts'
import { type Descriptor, Index, MAX_DOCUMENT_BYTES, manifestFor, parseDocument, readConfig } from './manifests.ts'
import { parseRegistryReference } from './reference.ts'
import { readTar } from './tar-entries.ts'
import { type Progress, SizeCount, type Workspace } from './workspace.ts'

const DockerManifest = z.array(
  z.object({ Config: z.string(), RepoTags: z.array(z.string()).nullish(), Layers: z.array(z.string()) }),
)

/** Where a file of the archive or the folder is on disk, if it has one of that name. */
type Members = (name: string) => string | undefined

interface Parts {
  config: Buffer
  layers: { name: string; digest?: string }[]
}

export interface SavedImageRequest {
  path: string
  /** Picks one image of several. */
  name: string | undefined
  arch: string
}

export async function unpackSavedImage(
  { path, name, arch }: SavedImageRequest,
  workspace: Workspace,
  progress: Progress,
): Promise<UnpackedImage & { digest: string }> {
  const stats = statSync(path)
  const isFolder = stats.isDirectory()
  // An archive is read twice: to take it apart, and then layer by layer. Each counts for half.
  if (!isFolder) progress.expect(stats.size)
  const members = isFolder ? folderMembers(path) : await archiveMembers(path, workspace, progress)
  const { config, layers } = (await ociParts(members, name, arch)) ?? dockerParts(members, name)
  const layerBytes = layers.reduce((sum, layer) => sum + statSync(need(members, layer.name)).size, 0)
  if (isFolder) progress.expect(layerBytes)
  const weight = isFolder ? 1 : stats.size / 2 / layerBytes
  const files = layers.map((layer, at) => async () => {
    const file = need(members, layer.name)
    if (layer.digest)
      await finished(Readable.from(checked(createReadStream(file), layer.digest, `layer ${at + 1}`)).resume())
    return file
  })
  const image = await flatten(readConfig(config, arch), files, workspace, (bytes) => progress.advance(bytes * weight))
  return { ...image, digest: digestOf(config) }
}

function folderMembers(folder: string): Members {
  return (name) => {
    const path = join(folder, posix.resolve('/', name))
    return statSync(path, { throwIfNoEntry: false })?.isFile() ? path : undefined
  }
}

async function archiveMembers(path: string, workspace: Workspace, progress: Progress): Promise<Members> {
  const chunks = decompressed(path, (bytes) => progress.advance(bytes / 2))
  const entries = await readTar(chunks, 'the file', workspace, new SizeCount())
  const byPath = new Map(entries.map((entry) => [entry.path, entry]))
  return (name) => {
    let entry = byPath.get(posix.normalize(name))
    // A layer that is there twice is saved once, and linked to.
    if (entry?.kind === 'link') entry = byPath.get(posix.join(posix.dirname(entry.path), entry.target))
    if (entry?.kind === 'hard link') entry = byPath.get(entry.target)
    return entry?.kind === 'file' ? entry.storedAt : undefined
  }
}

/** Undefined if there is no index, or an empty one, which some releases of Docker write beside their own manifest. */
async function ociParts(members: Members, name: string | undefined, arch: string): Promise<Parts | undefined> {
  if (!members('index.json')) return undefined
  const listed = parseDocument(Index, readDocument(members, 'index.json'), 'its index.json').manifests ?? []
  const images = listed.filter(({ annotations }) => !annotations?.['io.containerd.manifest.subject'])
  if (images.length === 0) return undefined
  const manifests = pick(images, name, {
    namesOf: ({ annotations }) =>
      [annotations?.['io.containerd.image.name'], annotations?.['org.opencontainers.image.ref.name']].flatMap(
        (found) => found ?? [],
      ),
    // Several platforms of one image may stand in the index itself.
    identityOf: ({ digest, platform, annotations }) =>
      platform
        ? (annotations?.['io.containerd.image.name'] ?? annotations?.['org.opencontainers.image.ref.name'] ?? '')
        : digest,
  })
  const index = Buffer.from(JSON.stringify({ manifests }))
  const manifest = await manifestFor(index, arch, async (found) => readDocument(members, blobName(found)))
  const config = readDocument(members, blobName(manifest.config))
  checkDigest(config, manifest.config.digest, 'its config')
  return { config, layers: manifest.layers.map((layer) => ({ name: blobName(layer), digest: layer.digest })) }
}

/** This layout gives the config's digest only as its file name, and those of the layers only in the config. */
function dockerParts(members: Members, name: string | undefined): Parts {
  const listed = members('manifest.json')
    ? parseDocument(DockerManifest, readDocument(members, 'manifest.json'), 'its manifest.json')
    : []
  const [image] = pick(listed, name, { namesOf: ({ RepoTags }) => RepoTags ?? [], identityOf: ({ Config }) => Config })
  if (!image) {
    throw new ImageError(
      'no index.json or manifest.json in it lists an image. Write it with `docker save`, not `docker export`',
    )
  }
  const config = readDocument(members, image.Config)
  const hex = /([0-9a-f]{64})(\.json)?$/.exec(image.Config)?.[1]
  if (hex) checkDigest(config, `sha256:${hex}`, 'its config')
  return { config, layers: image.Layers.map((layer) => ({ name: layer })) }
}

/** The entries of the image with that name, or of the only one. */
function pick<T>(
  listed: T[],
  name: string | undefined,
  { namesOf, identityOf }: { namesOf(entry: T): string[]; identityOf(entry: T): string },
): T[] {
  const inFull = (text: string): string => JSON.stringify(parseRegistryReference(text) ?? text)
  const picked = listed.filter((entry) => !name || namesOf(entry).some((found) => inFull(found) === inFull(name)))
  if (listed.length === 0 || new Set(picked.map(identityOf)).size === 1) return picked
  const names = firstFew([...new Set(listed.flatMap((entry) => namesOf(entry)[0] ?? []))], 10)
  const fault = picked.length === 0 ? `it holds no image named ${name}` : 'it holds several images'
  throw new ImageError(
    `${fault}. ${names ? `Add a colon and one of these to its path: ${names}` : 'Save one image alone'}`,
  )
}

function blobName({ digest }: Descriptor): string {
  return `blobs/${digest.replace(':', '/')}`
}

function need(members: Members, name: string): string {
  const path = members(name)
  if (path) return path
  throw new ImageError(`it lacks ${name}. It is truncated, or was saved for another platform: copy or save it again`)
}

function readDocument(members: Members, name: string): Buffer {
  const path = need(members, name)
  if (statSync(path).size <= MAX_DOCUMENT_BYTES) return readFileSync(path)
  throw new ImageError(`${name} in it is too large for a manifest or a config. Save the image again`)
}
