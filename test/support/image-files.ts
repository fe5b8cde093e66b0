/** Builds images from lists of entries, in each form that a file can have. Only `writeSif` needs a program: mksquashfs. */
import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { gzipSync } from 'node:zlib'
import { type Headers, pack } from 'tar-stream'

export type Member = Headers & { content?: string | Buffer }
export type Image = Awaited<ReturnType<typeof buildImage>>

export const GO_ARCH = process.arch === 'x64' ? 'amd64' : process.arch
export const INDEX_TYPE = 'application/vnd.oci.image.index.v1+json'
export const MANIFEST_TYPE = 'application/vnd.oci.image.manifest.v1+json'
export const DATE = new Date('2020-02-02T02:02:02Z')

export const file = (name: string, content: string | Buffer = '', mode = 0o644): Member => ({ name, content, mode })
export const folder = (name: string, mode = 0o755): Member => ({ name, type: 'directory', mode })
export const link = (name: string, linkname: string): Member => ({ name, type: 'symlink', linkname })
export const hardLink = (name: string, linkname: string): Member => ({ name, type: 'link', linkname })

export const digestOf = (bytes: Buffer) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`
export const json = (value: unknown) => Buffer.from(JSON.stringify(value))
export const describeBlob = (mediaType: string, bytes: Buffer) => ({
  mediaType,
  digest: digestOf(bytes),
  size: bytes.length,
})

export function tarOf(members: Member[]): Promise<Buffer> {
  const tar = pack()
  for (const { content, ...header } of members) tar.entry({ mtime: DATE, ...header }, content ?? '')
  tar.finalize()
  return buffer(tar)
}

/** A layer is its members, or a finished tar file. */
export async function buildImage(
  layers: (Member[] | Buffer)[],
  { env = [] as string[], architecture = GO_ARCH, os = 'linux', compress = gzipSync as (tar: Buffer) => Buffer } = {},
) {
  const tars = await Promise.all(layers.map((layer) => (Buffer.isBuffer(layer) ? layer : tarOf(layer))))
  const packed = tars.map((tar) => compress(tar))
  const config = json({
    architecture,
    os,
    config: { Env: env, Entrypoint: ['/bin/false'], Cmd: ['unused'], User: '4321', WorkingDir: '/nowhere' },
    rootfs: { type: 'layers', diff_ids: tars.map(digestOf) },
  })
  const manifest = json({
    schemaVersion: 2,
    mediaType: MANIFEST_TYPE,
    config: describeBlob('application/vnd.oci.image.config.v1+json', config),
    layers: packed.map((layer) => describeBlob('application/vnd.oci.image.layer.v1.tar+gzip', layer)),
  })
  return { tars, packed, config, manifest, platform: { architecture, os } }
}

export function indexOf(images: Image[]): Buffer {
  const manifests = images.map(({ manifest, platform }) => ({ ...describeBlob(MANIFEST_TYPE, manifest), platform }))
  return json({ schemaVersion: 2, mediaType: INDEX_TYPE, manifests })
}

export const blobFile = (bytes: Buffer) => file(`blobs/${digestOf(bytes).replace(':', '/')}`, bytes)

/** An OCI layout of the images, by their names. */
export function ociMembers(images: Record<string, Image>): Member[] {
  const manifests = Object.entries(images).map(([name, { manifest }]) => ({
    ...describeBlob(MANIFEST_TYPE, manifest),
    annotations: { 'org.opencontainers.image.ref.name': name },
  }))
  return [
    ...Object.values(images).flatMap(({ packed, config, manifest }) => [...packed, config, manifest].map(blobFile)),
    file('oci-layout', json({ imageLayoutVersion: '1.0.0' })),
    file('index.json', json({ schemaVersion: 2, manifests })),
  ]
}

/** As `docker save` wrote it before Docker 25. */
export function dockerMembers({ tars, config }: Image): Member[] {
  const layers = tars.map((tar, at) => file(`layer${at}/layer.tar`, tar))
  const Config = `${digestOf(config).slice('sha256:'.length)}.json`
  const manifest = [{ Config, RepoTags: ['test:1'], Layers: layers.map(({ name }) => name) }]
  return [...layers, file(Config, config), file('manifest.json', json(manifest))]
}

export function writeFolder(path: string, members: Member[]): string {
  for (const { name, content } of members) {
    mkdirSync(dirname(join(path, name)), { recursive: true })
    writeFileSync(join(path, name), content)
  }
  return path
}

/** A SIF with one partition, laid out as Apptainer does it. `options` go to mksquashfs. */
export function writeSif(path: string, root: string, options: string[] = []): string {
  execFileSync('mksquashfs', [
    root,
    `${path}.squashfs`,
    '-quiet',
    '-no-progress',
    '-all-root',
    '-mem',
    '64M',
    ...options,
  ])
  const squashfs = readFileSync(`${path}.squashfs`)
  rmSync(`${path}.squashfs`)
  const arch = { x64: '02', arm64: '04' }[process.arch]
  const head = Buffer.alloc(8192)
  head.write(`#!/usr/bin/env run-singularity\n\0SIF_MAGIC\0${'01'}\0${arch}`)
  for (const [at, value] of [1, 4096, 585, head.length, squashfs.length].entries()) {
    head.writeBigInt64LE(BigInt(value), 88 + 8 * at)
  }
  const partition = head.subarray(4096)
  partition.set([0x04, 0x40, 0, 0, 1, 1])
  partition.writeBigInt64LE(BigInt(head.length), 17)
  partition.writeBigInt64LE(BigInt(squashfs.length), 25)
  partition.set([1, 0, 0, 0, 2, 0, 0, 0, ...Buffer.from(arch)], 201)
  writeFileSync(path, Buffer.concat([head, squashfs]))
  return path
}
