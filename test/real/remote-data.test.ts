/** Jobs that read from a web server and a real S3 server, and deliver to it. The host is of the last release. */
import { spawnSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { GetObjectCommand, S3 } from '@aws-sdk/client-s3'
import { getSignedUrl } from '@aws-sdk/s3-request-presigner'
import Database from 'libsql'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { parse } from 'yaml'
import { Client, RPC_ERROR } from '../../node/app/client/index.ts'
import { blobOf } from '../../node/files/hash-file.ts'
import { S3Bucket } from '../../node/remote-data/s3-bucket.ts'
import { putObject } from '../../node/remote-data/s3-upload.ts'
import { peerbatch } from '../node/app/cli/in-process.ts'
import { Lab, released, type Site } from '../support/lab.ts'
import { file, redirect, S3_KEYS, startS3Server, startWebServer } from '../support/sources.ts'

const lab = new Lab()
const [web, server] = await Promise.all([startWebServer(), startS3Server(join(lab.dir, 's3'))])
for (const [name, value] of Object.entries(server.variables)) vi.stubEnv(name, value)
vi.stubEnv('AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED', 'true')
const s3 = new S3({ endpoint: server.endpoint, region: 'us-east-1', credentials: S3_KEYS, forcePathStyle: true })
const Bucket = 'lab'
const put = (Key: string, Body: string | Buffer) =>
  s3.putObject({ Bucket, Key, Body, ContentLength: Buffer.byteLength(Body) })
const get = async (Key: string) => Buffer.from(await (await s3.getObject({ Bucket, Key })).Body.transformToByteArray())
const keysUnder = async (Prefix: string) =>
  (await s3.listObjectsV2({ Bucket, Prefix })).Contents?.map(({ Key }) => Key.slice(Prefix.length)) ?? []

let home: Site
let host: Site
beforeAll(async () => {
  // The nodes get no keys.
  for (const name of ['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY']) vi.stubEnv(name, undefined)
  home = await lab.add('home', { settings: `data: { urls: ["${web.origin}/open/"] }\nstorage: { quota: 100M }\n` })
  host = await lab.add('host', { program: released() })
  for (const [name, value] of Object.entries(server.variables)) vi.stubEnv(name, value)
  vi.stubEnv('XDG_CACHE_HOME', join(lab.dir, 'cache'))
  vi.stubEnv('PEERBATCH_DIR', home.dir)
  await s3.createBucket({ Bucket })
})
afterAll(async () => {
  web.stop()
  await server.stop()
  await lab.end()
})

const run = (...args: string[]) => peerbatch(lab.dir, ...args)
const inputs = (...addresses: string[]) => addresses.flatMap((address) => ['--inputs', address])
const jobCount = async () => (await home.call('job.list')).jobs.length
const downloads = () => home.node.said().match(/downloaded an input/g)?.length ?? 0

test('a sweep reads from S3 and delivers to it, and no key is left at either site', async () => {
  await Promise.all([
    put('in/a b+é.txt', 'first '),
    put('in/c.txt', 'second '),
    put('ref/deep/r', 'ref '),
    put('ref/empty', ''),
  ])
  const notes = web.serve('/notes', file('web'))
  const args = [
    ...[
      'submit',
      '--site',
      'host',
      '--sweep',
      'x=a b+é,c',
      ...inputs('s3://lab/in/{x}.txt', 's3://lab/ref', `${notes}?sig=hushed-signature`),
    ],
    ...['--wait', '--to', 's3://lab/out', '--', 'sh', '-ec', 'cat *.txt ref/deep/r ref/empty notes > all'],
  ]
  const ran = await home.cli(args)
  expect(ran.code, ran.stderr).toBe(0)
  expect(await keysUnder('out/')).toEqual(['0/all', '1/all'])
  expect([String(await get('out/0/all')), String(await get('out/1/all'))]).toEqual(['first ref web', 'second ref web'])
  expect((await home.tasks(ran.stdout.trim())).map(({ site }) => site)).toEqual(['host', 'host'])

  const database = new Database(home.folder.database)
  expect(database.prepare("SELECT task FROM fetched WHERE part = 'outputs'").all()).toHaveLength(2)
  database.close()

  const secrets = 'testkey|testsecret|X-Amz-|hushed-signature'
  const env = { PATH: process.env.PATH }
  const found = spawnSync('grep', ['-rlaE', '-D', 'skip', secrets, home.dir, host.dir], { encoding: 'utf8', env })
  // The host may still be removing the tasks' folders.
  expect([found.stdout, found.stderr.replace(/^.*: No such file or directory\n/gm, '')]).toEqual(['', ''])
  expect(home.node.said() + host.node.said() + ran.stderr).not.toMatch(new RegExp(secrets))

  // Only the changed object and the web server's file are read again, and the new result replaces nothing.
  await expect.poll(downloads).toBe(5)
  await put('in/c.txt', 'SECOND ')
  const again = await run(...args)
  expect(again.stderr).toMatch(/downloading 2 remote files.*other content at out\/1\/all, so nothing was delivered/s)
  expect(again.status).toBe(1)
  expect(String(await get('out/1/all'))).toBe('second ref web')
})

test('large files go in parts, links and empty folders arrive, and a second delivery writes nothing', async () => {
  const big = randomBytes(17 * 2 ** 20 + 1)
  await put('big', big)
  const script = 'mkdir -p o/empty; mv big o; echo hi > o/small; ln -s small o/link; ln -s empty o/folder'
  const ran = await run(
    'submit',
    '--site',
    'home',
    ...inputs('s3://lab/big'),
    '--wait',
    '--to',
    's3://lab/one/',
    '--',
    'sh',
    '-ec',
    script,
  )
  expect(ran.status, ran.stderr).toBe(0)
  expect((await keysUnder('one/o/')).sort()).toEqual(['big', 'empty/', 'folder.rclonelink', 'link', 'small'])
  expect((await get('one/o/big')).equals(big)).toBe(true)
  expect(String(await get('one/o/link'))).toBe('hi\n')
  expect((await s3.headObject({ Bucket, Key: 'one/o/big' })).ETag).toMatch(/-3"$/)

  await put('one/o/small', 'hi\n')
  const listing = async () => (await s3.listObjectsV2({ Bucket, Prefix: 'one/' })).Contents
  const before = await listing()
  expect((await run('fetch', ran.stdout.trim(), '--to', 's3://lab/one')).status).toBe(0)
  expect(await listing()).toEqual(before)
  expect(readdirSync(lab.dir)).not.toContain('s3:')
})

test.each([5, 9 * 2 ** 20])('a write of %d bytes that fails, or finds its key taken, leaves nothing', async (size) => {
  const bucket = await S3Bucket.open(Bucket)
  const bytes = Buffer.alloc(size)
  const { signal } = new AbortController()
  const upload = { key: `race/${size}`, ...blobOf(bytes), content: () => [bytes] }
  function* damaged() {
    yield bytes
    throw new Error('damaged')
  }
  await expect(putObject(bucket, { ...upload, content: damaged }, signal)).rejects.toThrow('damaged')
  expect(await keysUnder(upload.key)).toEqual([])
  await put(upload.key, 'theirs')
  expect(await putObject(bucket, upload, signal)).toBe(false)
  expect(String(await get(upload.key))).toBe('theirs')
  expect((await s3.listMultipartUploads({ Bucket, Prefix: upload.key })).Uploads ?? []).toEqual([])
})

test('a bad source or destination is refused at submit, with its cause', async () => {
  await put('there', 'x')
  const signed = { expiresIn: 60, signingDate: new Date(Date.now() - 120_000) }
  const expired = await getSignedUrl(s3, new GetObjectCommand({ Bucket, Key: 'there' }), signed)
  const changing = web.serve('/changing', (request, response, count) =>
    file('abc', { etag: `"${count}"` })(request, response, count),
  )
  const huge = web.serve('/huge', (_, response) =>
    response.writeHead(200, { 'content-length': 2 ** 30 }).flushHeaders(),
  )
  const jobs = await jobCount()
  const cases: [string[], RegExp, number?][] = [
    [inputs(`${web.origin}/nothing`), /--inputs: .*nothing: it was not found \(HTTP 404\)/],
    [inputs('s3://lab/nothing'), /s3:\/\/lab\/nothing: it was not found/],
    [inputs('s3://lab/nothing/'), /no object under/],
    [inputs('s3://lab/*.txt'), /A glob is not expanded/],
    [inputs('s3://other/a'), /no such bucket/],
    [inputs(expired), /signature has expired/],
    [inputs(changing), /the source changed/],
    [inputs('s3://lab/there', `${changing}#there`), /two different files would both be there/],
    [inputs(huge), /quota/, 1],
    [['--wait', '--to', 's3://other/out'], /no such bucket/],
    [['--wait', '--to', `${web.origin}/out`], /name a folder, or s3:/],
  ]
  for (const [args, cause, status = 2] of cases) {
    const ran = await run('submit', ...args, '--', 'true')
    expect(ran).toMatchObject({ stderr: expect.stringMatching(cause), status })
    expect(ran.stderr).not.toContain('X-Amz')
  }
  vi.stubEnv('AWS_SECRET_ACCESS_KEY', 'wrong')
  for (const args of [inputs('s3://lab/there'), ['--wait', '--to', 's3://lab/x']]) {
    expect((await run('submit', ...args, '--', 'true')).stderr).toMatch(/signature is wrong/)
  }
  vi.stubEnv('AWS_SECRET_ACCESS_KEY', S3_KEYS.secretAccessKey)
  expect(await jobCount()).toBe(jobs)
  expect(readdirSync(join(home.folder.blobs, 'incoming'))).toEqual([])
})

test("for another user the node reads only under data.urls, and the command line brings the rest of a step's inputs", async () => {
  const { token } = await home.call('user.add', { name: 'ada' })
  const { url } = Client.fromFolder(home.dir)
  const ada = new Client({ url, token })
  const open = web.serve('/open/a', file('a'))
  const closed = web.serve('/closed', file('b'))
  const detour = web.serve('/open/detour', redirect(closed))
  expect(await ada.call('blob.fetch', { url: open })).toEqual(blobOf(Buffer.from('a')))
  for (const address of [closed, detour]) {
    await expect(ada.call('blob.fetch', { url: address })).rejects.toMatchObject({ code: RPC_ERROR.forbidden })
    await expect(ada.call('job.submit', { spec: { command: ['true'], inputs: [address] } })).rejects.toThrow(
      /data\.urls/,
    )
  }
  expect(web.askedFor('/closed')).toEqual([])

  await put('c', 'c')
  const steps = { only: { script: 'cat a detour c > all', inputs: [detour, 's3://lab/c'] } }
  writeFileSync(join(lab.dir, 'job.json'), JSON.stringify({ inputs: [open], steps }))
  expect(parse((await run('submit', '--dry-run', 'job.json')).stdout)).toMatchObject({ inputs: [open], steps })
  const ran = await run('submit', '--url', url, '--token', token, '--wait', '--to', 'got', 'job.json')
  expect(ran.stderr).toContain('goes by way of this machine')
  expect(readFileSync(join(lab.dir, 'got/only/0/all'), 'utf8')).toBe('abc')
})

test('job.submit takes addresses, and a repeated call downloads nothing', async () => {
  for (const index of [1, 2]) web.serve(`/part-${index}`, file(`part ${index}`))
  const params = {
    spec: { command: ['sh', '-c', 'cat part-*'], array: '1-2', inputs: [`${web.origin}/part-{index}`] },
    idempotencyKey: 'once',
  }
  const { jobId } = await home.call('job.submit', params)
  expect(await home.call('job.submit', params)).toMatchObject({ jobId })
  expect(web.askedFor('/part-2')).toHaveLength(1)
  await home.call('job.wait', { jobId })
  expect((await home.call('task.logs', { jobId, index: 2 })).text).toBe('part 2')
  await expect(home.call('job.submit', { spec: { command: ['true'], inputs: ['s3://lab/c'] } })).rejects.toThrow(
    /inputs\[0\].*presign it/,
  )
})

test('a download ends with the call that asked for it', async () => {
  const url = web.serve('/slow', file('abcdef', { upTo: 2, stalls: true }))
  const caller = new AbortController()
  const fetching = Client.fromFolder(home.dir)
    .call('blob.fetch', { url }, caller)
    .catch(() => 'aborted')
  const incoming = () => readdirSync(join(home.folder.blobs, 'incoming'))
  await expect.poll(incoming).toHaveLength(1)
  caller.abort()
  expect(await fetching).toBe('aborted')
  await expect.poll(incoming).toEqual([])
  expect(web.askedFor('/slow')).toHaveLength(1)
})

test('a home of the last release gets the file as an upload', async () => {
  const address = web.serve('/old', file('old'))
  const ran = await run('submit', '--dir', host.dir, '--site', 'host', ...inputs(address), '--wait', '--', 'cat', 'old')
  expect(ran.status, ran.stderr).toBe(0)
  expect(await host.logs(ran.stdout.trim())).toBe('old')
})
