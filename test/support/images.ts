/** A real registry, and a busybox image in every form. Needs docker-registry, busybox-static and squashfs-tools. */
import { execFileSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import { expect } from 'vitest'
import { freePort } from '../../node/app/setup/free-port.ts'
import { packagePath } from '../../node/base/package-path.ts'
import {
  buildImage,
  digestOf,
  dockerMembers,
  file,
  folder,
  type Image,
  link,
  MANIFEST_TYPE,
  type Member,
  ociMembers,
  tarOf,
  writeFolder,
  writeSif,
} from './image-files.ts'
import { launch } from './processes.ts'

export const LOGIN = `Basic ${btoa('ada:lovelace')}`
const HTPASSWD = 'ada:$2y$04$abcdefghijklmnopqrstuuhiTVLHQPvYzPykOsCOnc5I00eOfh33K'

export type Registry = Awaited<ReturnType<typeof startRegistry>>

/** With `needsLogin`, it takes only `LOGIN`. */
export async function startRegistry(parent: string, { needsLogin = false } = {}) {
  const dir = mkdtempSync(join(parent, 'registry-'))
  const port = await freePort('127.0.0.1', { owner: dir })
  const host = `127.0.0.1:${port}`
  writeFileSync(join(dir, 'htpasswd'), HTPASSWD)
  const logins = needsLogin ? [join(dir, 'htpasswd')] : []
  const server = launch(['sh', packagePath('testnet/image-registry.sh'), dir, String(port), ...logins])
  await server.says('listening on')

  async function send(method: string, url: string, body?: Buffer, type = 'application/octet-stream') {
    const answer = await fetch(url, { method, body, headers: { authorization: LOGIN, 'content-type': type } })
    expect(answer.ok, await answer.text()).toBe(true)
    return answer.headers
  }
  const putManifest = (repository: string, version: string, bytes: Buffer, type = MANIFEST_TYPE) =>
    send('PUT', `http://${host}/v2/${repository}/manifests/${version}`, bytes, type)

  return {
    host,
    putManifest,
    said: server.said,
    /** Resolves to the image's reference. */
    async push(repository: string, tag: string, { packed, config, manifest }: Image) {
      for (const blob of [...packed, config]) {
        const upload = await send('POST', `http://${host}/v2/${repository}/blobs/uploads/`)
        await send('PUT', `${upload.get('location')}&digest=${digestOf(blob)}`, blob)
      }
      await putManifest(repository, tag, manifest)
      return `${host}/${repository}:${tag}`
    },
    /** The file in which the registry keeps these bytes. */
    fileOf(bytes: Buffer) {
      const hex = digestOf(bytes).slice('sha256:'.length)
      return join(dir, 'data/docker/registry/v2/blobs/sha256', hex.slice(0, 2), hex, 'data')
    },
    stop: () => server.end(),
  }
}

export function busyboxMembers(): Member[] {
  const applets = execFileSync('/bin/busybox', ['--list'], { encoding: 'utf8' }).trim().split('\n')
  return [
    folder('bin'),
    file('bin/busybox', readFileSync('/bin/busybox'), 0o755),
    ...applets.filter((name) => name !== 'busybox').map((name) => link(`bin/${name}`, 'busybox')),
  ]
}

/** A SIF of busybox and `members`, whose %environment is `environment`. */
export async function busyboxSif(path: string, environment: string, members: Member[] = [], options: string[] = []) {
  const root = mkdtempSync(`${path}-root-`)
  const all = [...busyboxMembers(), file('.singularity.d/env/90-environment.sh', environment), ...members]
  execFileSync('tar', ['-xpC', root], { input: await tarOf(all) })
  return writeSif(path, root, options)
}

/**
 * One image in each form that `--image` takes, as references. In all of them GREETING is `hello world`, /etc/greeting
 * holds `hello`, and /opt/old holds only `new`: /etc/gone and /opt/old/gone are deleted by an upper layer.
 * `extra` is added to the top layer.
 */
export async function busyboxImages(dir: string, registry: Registry, extra: Member[] = []) {
  const kept = [file('etc/greeting', 'hello\n'), file('opt/old/new'), ...extra]
  const image = await buildImage(
    [
      [...busyboxMembers(), file('etc/gone'), file('opt/old/gone')],
      [...kept, file('etc/.wh.gone'), file('opt/old/.wh..wh..opq')],
    ],
    { env: ['PATH=/bin', 'GREETING=hello world'] },
  )
  mkdirSync(dir, { recursive: true })
  const write = (name: string, bytes: Buffer) => {
    writeFileSync(join(dir, name), bytes)
    return join(dir, name)
  }
  return {
    registry: await registry.push('test/busybox', '1', image),
    dockerArchive: write('docker.tar.gz', gzipSync(await tarOf(dockerMembers(image)))),
    ociArchive: write('oci.tar', await tarOf(ociMembers({ 1: image }))),
    ociLayout: writeFolder(join(dir, 'layout'), ociMembers({ 1: image })),
    sif: await busyboxSif(join(dir, 'busybox.sif'), 'export GREETING="hello world"', kept),
  }
}
