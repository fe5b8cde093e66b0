/** The JSON documents of an image, and the way from an index to the manifest for one platform. */
import { z } from 'zod'
import { errorMessage } from '../../../base/errors.ts'
import { checkDigest, DIGEST } from './digest.ts'
import { ImageError } from './image-error.ts'

/** Registries refuse a manifest of more than 4 MiB. A config with a long history can be larger. */
export const MAX_DOCUMENT_BYTES = 16 * 1024 * 1024
const MAX_INDEX_DEPTH = 8

/** Images use Go's names. The others are the same in Node. */
const NODE_ARCHES: Record<string, string> = {
  amd64: 'x64',
  x86_64: 'x64',
  aarch64: 'arm64',
  386: 'ia32',
  ppc64le: 'ppc64',
}

const Digest = z.string().regex(DIGEST, 'not a sha256 or sha512 digest')
const Platform = z.object({ os: z.string(), architecture: z.string(), variant: z.string().nullish() })
type Platform = z.infer<typeof Platform>

const Descriptor = z.object({
  mediaType: z.string().default(''),
  digest: Digest,
  size: z.int().min(0),
  platform: Platform.nullish(),
  annotations: z.record(z.string(), z.string()).nullish(),
})
export type Descriptor = z.infer<typeof Descriptor>

export const Index = z.object({ manifests: z.array(Descriptor).nullish() })
const Manifest = z.object({ config: Descriptor, layers: z.array(Descriptor) })
export type Manifest = z.infer<typeof Manifest>

const Config = Platform.extend({
  config: z.object({ Env: z.array(z.string()).nullish(), WorkingDir: z.string().nullish() }).nullish(),
  rootfs: z.object({ diff_ids: z.array(Digest) }),
})

export interface ImageConfig {
  variables: Record<string, string>
  workdir: string | undefined
  /** Of the layers once they are decompressed, lowest first. */
  layerDigests: string[]
}

export function parseDocument<T>(schema: z.ZodType<T>, bytes: Buffer, what: string): T {
  try {
    return schema.parse(JSON.parse(bytes.toString()))
  } catch (error) {
    const issue = error instanceof z.ZodError ? error.issues[0] : undefined
    const fault = issue ? `${issue.path.join('.')}: ${issue.message}` : errorMessage(error)
    throw new ImageError(`${what} is not that of a Docker or OCI image (${fault}). Build or save the image again`)
  }
}

/** `document` is a manifest, or an index that leads to one. `read` need not check what it returns. */
export async function manifestFor(
  document: Buffer,
  arch: string,
  read: (descriptor: Descriptor) => Promise<Buffer>,
): Promise<Manifest> {
  let bytes = document
  for (let depth = 0; depth < MAX_INDEX_DEPTH; depth++) {
    const { manifests } = parseDocument(Index, bytes, 'its manifest')
    if (!manifests) break
    const chosen = chooseManifest(manifests, arch)
    bytes = await read(chosen)
    checkDigest(bytes, chosen.digest, 'its manifest')
  }
  const manifest = parseDocument(Manifest, bytes, 'its manifest')
  const strange = manifest.layers.find(({ mediaType }) => /encrypted|sif/.test(mediaType))
  if (!strange) return manifest
  throw new ImageError(`it has a layer of the type ${strange.mediaType}. Pull it with its own tool, and name the file`)
}

function chooseManifest(manifests: Descriptor[], arch: string): Descriptor {
  const fitting = manifests.filter(({ platform }) => !platform || fits(platform, arch))
  // The lowest variant runs on the most machines: amd64 before amd64/v3.
  const [chosen] = fitting.sort((a, b) => rank(a).localeCompare(rank(b), 'en', { numeric: true }))
  if (chosen) return chosen
  throw wrongPlatform(
    manifests.flatMap(({ platform }) => (platform && platform.os !== 'unknown' ? [platform] : [])),
    arch,
  )
}

function rank({ platform }: Descriptor): string {
  return platform ? `0${platform.variant ?? ''}` : '1'
}

export function readConfig(bytes: Buffer, arch: string): ImageConfig {
  const { config, rootfs, ...platform } = parseDocument(Config, bytes, 'its config')
  checkPlatform(platform, arch)
  return {
    variables: variablesOf(config?.Env ?? []),
    workdir: config?.WorkingDir || undefined,
    layerDigests: rootfs.diff_ids,
  }
}

/** From lines of the form NAME=VALUE. */
export function variablesOf(lines: string[]): Record<string, string> {
  const pairs = lines.map((line) => /^([^=\0]+)=([^\0]*)$/.exec(line)?.slice(1) ?? [])
  return Object.fromEntries(pairs.filter((pair) => pair.length > 0))
}

export function checkPlatform(platform: Platform, arch: string): void {
  if (!fits(platform, arch)) throw wrongPlatform([platform], arch)
}

function fits({ os, architecture }: Platform, arch: string): boolean {
  return os === 'linux' && (NODE_ARCHES[architecture] ?? architecture) === arch
}

function wrongPlatform(platforms: Platform[], arch: string): ImageError {
  const found = [...new Set(platforms.map(({ os, architecture }) => `${os}/${architecture}`))].join(', ')
  const wanted = `linux/${Object.keys(NODE_ARCHES).find((name) => NODE_ARCHES[name] === arch) ?? arch}`
  return new ImageError(
    `it is for ${found || 'no platform'}, but ${wanted} is needed. Build it with --platform ${wanted}`,
  )
}
