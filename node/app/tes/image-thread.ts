/**
 * A thread that gets one image and packs it, as flattening and listing would hold up the node for seconds.
 * It hands over each pack, and waits until that is stored.
 */
import { once } from 'node:events'
import { statSync } from 'node:fs'
import { posix } from 'node:path'
import { type MessagePort, parentPort, workerData } from 'node:worker_threads'
import type { Pack } from '../../../protocols/software.ts'
import { ActionError, errorMessage, InputError } from '../../base/errors.ts'
import { divideIntoPacks, readPack } from '../../files/packs/pack-tree.ts'
import { folderEntries } from '../software/folder-entries.ts'
import { type LocalImage, obtainImage } from '../software/images/obtain-image.ts'
import type { RegistryReference } from '../software/images/reference.ts'
import { RegistryClient } from '../software/images/registry-client.ts'
import type { ImageOutline } from './layout.ts'

export interface ImageRequest {
  /** An image in a registry, or a file's path. */
  source: RegistryReference | string
  cache: string
  isAnonymous: boolean
  /** The version that the node has already. */
  known: string | undefined
}

export interface ImageFacts extends ImageOutline, Omit<LocalImage, 'root'> {
  /** Differs after any change of the image. Undefined if that cannot be told. */
  version: string | undefined
  remarks: string[]
}

export type ImageMessage =
  | { type: 'pack'; pack: Pack; bytes: Uint8Array }
  | { type: 'done'; facts: ImageFacts }
  | { type: 'unchanged' }
  | { type: 'refused'; reason: string }

const port = parentPort as MessagePort

async function packImage({ source, cache, isAnonymous, known }: ImageRequest): Promise<ImageMessage> {
  const version = typeof source === 'string' ? versionOfFile(source) : await digestOf(source, isAnonymous)
  if (version !== undefined && version === known) return { type: 'unchanged' }
  const reference = typeof source === 'string' ? source : nameOf({ ...source, version: version ?? source.version })
  const remarks: string[] = []
  const options = { folder: '/', cache, isAnonymous, onProgress() {}, onRemark: (text: string) => remarks.push(text) }
  const { root, ...settings } = await obtainImage(reference, options)

  const { entries } = folderEntries(root, { place: reference })
  for (const stretch of divideIntoPacks(entries)) {
    port.postMessage({ type: 'pack', ...(await readPack(stretch)) } satisfies ImageMessage)
    await once(port, 'message')
  }
  const paths = entries.map(({ entry }) => `/${entry.path}`)
  const filledFolders = [...new Set(paths.filter((path) => !posix.basename(path).startsWith('.')).map(posix.dirname))]
  const links = entries.flatMap(({ entry }) => (entry.kind === 'link' ? `/${entry.path}` : []))
  return { type: 'done', facts: { ...settings, version, remarks, filledFolders, links } }
}

/** An image that is a folder could hold links to anywhere. */
function versionOfFile(path: string): string {
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false })
  if (!stats?.isFile()) throw new InputError(`${path} is no file: name an archive of the image, or a SIF file`)
  return [stats.dev, stats.ino, stats.size, stats.ctimeNs].join(' ')
}

/** If the registry refuses, the pull will say why. */
async function digestOf(reference: RegistryReference, isAnonymous: boolean): Promise<string | undefined> {
  const client = new RegistryClient(reference, { isAnonymous })
  const digest = await client.digestOf(reference.version).catch(() => undefined)
  await client.close()
  return digest
}

function nameOf({ registry, repository, version }: RegistryReference): string {
  return `docker://${registry}/${repository}${version.includes(':') ? '@' : ':'}${version}`
}

const answer = await packImage(workerData).catch((error: unknown): ImageMessage => {
  if (error instanceof InputError || error instanceof ActionError)
    return { type: 'refused', reason: errorMessage(error) }
  throw error
})
port.postMessage(answer)
