import { randomBytes } from 'node:crypto'
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Client, RPC_ERROR, UnreachableError } from '../../../../node/app/client/index.ts'
import { blobPath } from '../../../../node/files/blob-path.ts'
import { scratch, scratchFile } from '../../documents/scratch.ts'
import { scriptedNode, sha256Of } from './scripted-node.ts'

const noPeers = { 'peer.list': () => ({ peers: [] }) }

test("finds a node by its site's folder, and says how to start one", async () => {
  const node = await scriptedNode(noPeers)
  const dir = scratch({ 'site.yaml': '', token: 'secret\n' })
  expect(() => Client.fromFolder(scratch())).toThrow(/not a site's folder/)
  expect(() => Client.fromFolder(dir)).toThrow(`peerbatch start --dir ${dir}`)
  writeFileSync(join(dir, 'node.json'), JSON.stringify({ url: node.url, pid: 1 }))
  expect(await Client.fromFolder(dir).call('peer.list', {})).toEqual({ peers: [] })
})

test('a wrong token and a stopped node name the URL', async () => {
  const node = await scriptedNode(noPeers)
  const call = () => new Client({ url: `${node.url}/rpc`, token: 'wrong' }).call('peer.list', {})
  await expect(call()).rejects.toMatchObject({
    code: RPC_ERROR.unauthorized,
    message: expect.stringContaining(node.url),
  })
  await node.stop()
  await expect(call()).rejects.toThrow(UnreachableError)
  await expect(call()).rejects.toMatchObject({ maybeDelivered: false, message: expect.stringContaining(node.url) })
})

test('a wait with no end is refused in words', async () => {
  const call = new Client(await scriptedNode()).call('job.wait', { jobId: 'a', timeoutSeconds: Infinity })
  await expect(call).rejects.toMatchObject({ code: RPC_ERROR.invalidParams })
})

test('a call can be aborted', async () => {
  const caller = new AbortController()
  const node = await scriptedNode({ 'peer.list': () => new Promise(() => caller.abort(new Error('enough'))) })
  await expect(new Client(node).call('peer.list', {}, { signal: caller.signal })).rejects.toThrow('enough')
})

test.each([0, 3_000_000])('a file of %i bytes goes up and comes back', async (sizeBytes) => {
  const client = new Client(await scriptedNode())
  const content = randomBytes(sizeBytes)
  const file = scratchFile('in', content)
  expect(await client.upload(file)).toEqual({ sha256: sha256Of(content), sizeBytes })
  await client.download(sha256Of(content), `${file}.back`)
  expect(sha256Of(readFileSync(`${file}.back`))).toBe(sha256Of(content))
})

test.each(['ab', 'xyz', 'abcd'])('an upload notices that abc has become %s', async (content) => {
  const client = new Client(await scriptedNode())
  const upload = client.upload(scratchFile('in', content), { sha256: sha256Of('abc'), sizeBytes: 3 })
  await expect(upload).rejects.toThrow(/changed while it was being sent/)
})

test('a full node refuses a large upload in words', async () => {
  const client = new Client(await scriptedNode({}, 1_000))
  const upload = client.upload(scratchFile('in', Buffer.alloc(20_000_000)))
  await expect(upload).rejects.toMatchObject({ code: RPC_ERROR.storageFull })
})

test('a damaged or missing download leaves the folder as it was', async () => {
  const node = await scriptedNode()
  const { sha256 } = await node.store('good')
  const dir = scratch({ out: 'old' })
  const download = (hash) => new Client(node).download(hash, join(dir, 'out'))
  const stored = blobPath(node.dir, sha256)
  rmSync(stored)
  writeFileSync(stored, 'evil')
  await expect(download(sha256)).rejects.toThrow(/does not match its hash/)
  await expect(download(sha256Of('other'))).rejects.toMatchObject({ code: RPC_ERROR.notFound })
  expect(readdirSync(dir)).toEqual(['out'])
  expect(readFileSync(join(dir, 'out'), 'utf8')).toBe('old')
})
