/** Gets an image from a registry. */
import { createWriteStream } from 'node:fs'
import { pipeline } from 'node:stream/promises'
import { Sema } from 'async-sema'
import { checkDigest, checked, DIGEST } from './digest.ts'
import { flatten, type UnpackedImage } from './flatten.ts'
import { ImageError } from './image-error.ts'
import { type Descriptor, type Manifest, manifestFor, readConfig } from './manifests.ts'
import type { RegistryClient } from './registry-client.ts'
import { readBody } from './registry-http.ts'
import { type Progress, SizeCount, type Workspace } from './workspace.ts'

/** As many as Docker runs. */
const DOWNLOADS_AT_ONCE = 3

export async function resolveManifest(client: RegistryClient, version: string, arch: string): Promise<Manifest> {
  const document = await client.manifest(version)
  if (DIGEST.test(version)) checkDigest(document, version, 'its manifest')
  return manifestFor(document, arch, ({ digest }) => client.manifest(digest))
}

/** Lower layers are unpacked while the upper ones arrive. None is unpacked before its digest has been checked. */
export async function pull(
  client: RegistryClient,
  manifest: Manifest,
  arch: string,
  workspace: Workspace,
  progress: Progress,
): Promise<UnpackedImage> {
  const bytes = await client.blob(manifest.config.digest, readBody)
  checkDigest(bytes, manifest.config.digest, 'its config')
  const config = readConfig(bytes, arch)
  const totalBytes = manifest.layers.reduce((sum, { size }) => sum + size, 0)
  new SizeCount().add(0, totalBytes)
  progress.expect(totalBytes)

  async function download({ digest, size }: Descriptor, what: string): Promise<string> {
    const path = workspace.newPath()
    let furthest = 0
    await client.blob(digest, ({ body }) => {
      async function* counted(): AsyncGenerator<Uint8Array> {
        let received = 0
        for await (const chunk of body) {
          received += chunk.length
          if (received > size)
            throw new ImageError(
              `${what} is longer than its manifest says, so its digest is wrong. Push the image again`,
            )
          // Downloading and unpacking each count for half.
          progress.advance(Math.max(0, received - furthest) / 2)
          furthest = Math.max(furthest, received)
          yield chunk
        }
      }
      return pipeline(checked(counted(), digest, what), createWriteStream(path))
    })
    return path
  }

  const slots = new Sema(DOWNLOADS_AT_ONCE)
  const downloads = manifest.layers.map(async (layer, at) => {
    await slots.acquire()
    return download(layer, `layer ${at + 1}`).finally(() => slots.release())
  })
  const settled = Promise.allSettled(downloads)
  // One failed download ends the pull, without waiting for the layers below it.
  const layers = downloads.map((file) => () => Promise.race([file, Promise.all(downloads).then(() => file)]))
  try {
    return await flatten(config, layers, workspace, (read) => progress.advance(read / 2))
  } finally {
    await client.close()
    await settled
  }
}
