/** Getting an image from a real registry and from SIF files. */
import { existsSync, lstatSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test, vi } from 'vitest'
import { freePort } from '../../node/app/setup/free-port.ts'
import { BASE, contentsOf, newDesk } from '../support/image-desk.ts'
import {
  buildImage,
  DATE,
  digestOf,
  file,
  folder,
  hardLink,
  INDEX_TYPE,
  indexOf,
  json,
  link,
  writeFolder,
} from '../support/image-files.ts'
import { busyboxImages, busyboxSif, LOGIN, startRegistry } from '../support/images.ts'

const dir = mkdtempSync(join(tmpdir(), 'peerbatch-'))
const [registry, closed] = await Promise.all([startRegistry(dir), startRegistry(dir, { needsLogin: true })])
afterAll(async () => {
  await Promise.all([registry.stop(), closed.stop()])
  rmSync(dir, { recursive: true })
})

const imageOf = (text: string, options = {}) => buildImage([BASE, [file('a', text)]], options)

test('the busybox image is the same in every form, without its deleted files', async () => {
  for (const reference of Object.values(await busyboxImages(join(dir, 'busybox'), registry))) {
    const { root, variables } = await newDesk().obtain(reference)
    expect(contentsOf(root, 'etc'), reference).toEqual({ 'etc/greeting': 'hello\n' })
    expect(contentsOf(root, 'opt'), reference).toEqual({ 'opt/old/new': '' })
    expect(variables.GREETING, reference).toBe('hello world')
  }
})

test('a tag is resolved again each time, and a known image is not pulled again', async () => {
  const desk = newDesk()
  const first = await imageOf('first')
  const reference = await registry.push('moving', 'latest', first)
  const pulled = await desk.obtain(`docker://${registry.host}/moving`)
  rmSync(registry.fileOf(first.packed[1]))
  expect(await desk.obtain(reference)).toEqual(pulled)
  await newDesk().refuses(reference, 'does not have the blob')
  await registry.push('moving', 'latest', await imageOf('second'))
  expect(contentsOf((await desk.obtain(reference)).root)).toEqual({ a: 'second' })
  expect(await desk.obtain(`${reference}@${digestOf(first.manifest)}`)).toEqual(pulled)
})

test('an index gives the image for the architecture that is asked for', async () => {
  const desk = newDesk()
  const images = await Promise.all(['arm64', 'amd64'].map((architecture) => imageOf(architecture, { architecture })))
  for (const image of images) await registry.push('several', image.platform.architecture, image)
  await registry.putManifest('several', 'all', indexOf(images), INDEX_TYPE)
  const reference = `${registry.host}/several:all`
  expect(contentsOf((await desk.obtain(reference, { arch: 'x64' })).root)).toEqual({ a: 'amd64' })
  expect(contentsOf((await desk.obtain(reference, { arch: 'arm64' })).root)).toEqual({ a: 'arm64' })
  await desk.refuses(reference, 'for linux/arm64, linux/amd64, but linux/s390x is needed', { arch: 's390x' })
  await desk.refuses(`${registry.host}/several:arm64`, 'but linux/amd64 is needed', { arch: 'x64' })
})

test('what the registry has damaged or lacks is refused, as is a registry that is down', async () => {
  const desk = newDesk()
  const image = await imageOf('damaged')
  const reference = await registry.push('damaged', '1', image)
  writeFileSync(registry.fileOf(image.packed[1]), Buffer.from(image.packed[1]).fill(1, 4, 8))
  await desk.refuses(reference, 'layer 2 has the digest')
  writeFileSync(registry.fileOf(image.config), image.config.toString().replace('unused', 'UNUSED'))
  await desk.refuses(reference, 'its config has the digest')
  writeFileSync(registry.fileOf(image.manifest), `${image.manifest} `)
  await desk.refuses(`${reference}@${digestOf(image.manifest)}`, 'its manifest has the digest')
  await desk.refuses(`${reference}@${digestOf(json('other'))}`, 'does not have the tag or digest sha256:')
  await desk.refuses(`${registry.host}/damaged:2`, 'does not have the tag or digest 2')
  await desk.refuses(`127.0.0.1:${await freePort()}/a`, 'ECONNREFUSED')
})

test("a registry that asks for a login is given the user's own", async () => {
  const desk = newDesk()
  const reference = await closed.push('private', '1', await imageOf('private'))
  const logIn = (auth: string) =>
    writeFolder(desk.dir, [file('.docker/config.json', json({ auths: { [closed.host]: { auth } } }))])
  await desk.refuses(reference, 'asks for a login')
  logIn(btoa('ada:wrong'))
  await desk.refuses(reference, 'refuses the login')
  logIn(LOGIN.slice('Basic '.length))
  await desk.refuses(reference, 'for its owner alone', { isAnonymous: true })
  expect(contentsOf((await desk.obtain(reference)).root)).toEqual({ a: 'private' })
})

test("a SIF's files are treated like a layer's, and it is unpacked once", async () => {
  const desk = newDesk()
  const members = [
    folder('x', 0o500),
    file('x/su', 'su', 0o4700),
    hardLink('x/same', 'x/su'),
    link('x/link', '/etc/passwd'),
  ]
  await busyboxSif(join(desk.dir, 'a.sif'), '', members, ['-p', 'x/null c 666 0 0 1 3'])
  const { root } = await desk.obtain('a.sif')
  expect(contentsOf(root, 'x')).toEqual({ 'x/su': 'su', 'x/same': 'su', 'x/link': '-> /etc/passwd' })
  expect(lstatSync(join(root, 'x/su'))).toMatchObject({ mode: 0o100755, nlink: 2, mtime: DATE })
  const onProgress = vi.fn()
  expect((await desk.obtain('a.sif', { onProgress })).root).toBe(root)
  expect(onProgress).not.toHaveBeenCalled()
})

test("a SIF's scripts set its variables, with none of the user's files, variables or network", async () => {
  const desk = newDesk()
  vi.stubEnv('MINE', 'private')
  desk.write('private', 'mine')
  const environment = `
    echo activating
    source /etc/activate
    export PATH=/opt/bin:$PATH SEEN="$MINE$(cat ${desk.dir}/mine)"
    export REACHED=$(nc -w 1 ${registry.host.replace(':', ' ')} < /dev/null && echo yes)
    touch ${desk.dir}/written /etc/written`
  await busyboxSif(join(desk.dir, 'a.sif'), environment, [file('etc/activate', 'export LINES="$(seq 2)"')])
  const { root, variables } = await desk.obtain('a.sif')
  const PATH = expect.stringMatching(/^\/opt\/bin:.*:\/bin$/)
  expect(variables).toEqual({ PATH, LINES: '1\n2', SEEN: '', REACHED: '' })
  expect(existsSync(join(desk.dir, 'written'))).toBe(false)
  expect(readdirSync(join(root, 'etc'))).toEqual(['activate'])
})

test('a SIF that is cut short, damaged, foreign or has failing scripts is refused', async () => {
  const desk = newDesk()
  const whole = readFileSync(await busyboxSif(join(desk.dir, 'exits.sif'), 'echo no licence >&2; exit 1'))
  await desk.refuses('exits.sif', '/.singularity.d/env failed (no licence)')
  await desk.refuses('exits.sif', 'but linux/s390x is needed', { arch: 's390x' })
  for (const length of [100, 5000, whole.length - 5000])
    await desk.refuses(desk.write(whole.subarray(0, length)), 'truncated')
  await desk.refuses(desk.write(Buffer.from(whole).fill(0, 20_000, 30_000)), 'unsquashfs cannot read it')
  await desk.refuses(desk.write(Buffer.from(whole).fill(5, 4096 + 201, 4096 + 202)), 'encrypted')
})
