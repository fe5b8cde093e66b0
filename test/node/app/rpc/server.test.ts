import '../../../../node/base/polyfill.ts'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import { describe, expect, test, vi } from 'vitest'
import { authenticator } from '../../../../node/app/rpc/tokens.ts'
import { ActionError } from '../../../../node/base/errors.ts'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { RPC_ERROR } from '../../../../protocols/rpc-errors.ts'
import { content, filesIn, holds, MiB, scratchFolder, store } from '../../files/stores.ts'
import { serve } from './served.ts'

const peers = { 'peer.list': () => ({ peers: [] }) }
const listPeers = '{"jsonrpc":"2.0","id":1,"method":"peer.list"}'
const CONTENT_TYPES = ['application/json', 'application/x-www-form-urlencoded', 'text/plain', 'nonsense', '']

describe('tokens', () => {
  test.each(['', 'Bearer', 'Bearer bad', 'Basic good', 'good'])('"%s" gets 401', async (authorization) => {
    const { post, send } = await serve(peers)
    const response = await post(listPeers, { headers: { authorization } })
    expect(response.status).toBe(401)
    expect(response.headers.get('www-authenticate')).toMatch(/^Bearer /)
    expect(await response.json()).toMatchObject({ jsonrpc: '2.0', id: null, error: { code: RPC_ERROR.unauthorized } })
    expect((await send(`/blobs/${content(1).sha256}`, { headers: { authorization } })).status).toBe(401)
  })

  test('are checked before the body is invited or read', async () => {
    const { begin } = await serve()
    const headers = { authorization: 'Bearer bad', 'content-length': 100, expect: '100-continue' }
    const { sending, answer } = begin('POST', '/rpc', headers)
    const invited = vi.fn()
    sending.on('continue', invited)
    expect((await answer()).status).toBe(401)
    expect(invited).not.toHaveBeenCalled()
  })

  test("the owner's is the line in the site's folder, and is never empty", () => {
    const folder = siteFolder(scratchFolder())
    const noUsers = { withToken: () => undefined }
    expect(() => authenticator(folder, noUsers)).toThrow(ActionError)
    writeFileSync(folder.token, '\n')
    expect(() => authenticator(folder, noUsers)).toThrow(ActionError)
    writeFileSync(folder.token, 'secret\n')
    const authenticate = authenticator(folder, noUsers)
    expect(authenticate('secret')).toEqual({ user: 'owner' })
    expect(['', 'secre', 'secret2', 'SECRET'].filter(authenticate)).toEqual([])
  })
})

describe('a body', () => {
  test.each(CONTENT_TYPES)('of type "%s" is read, after a byte order mark too', async (type) => {
    const { post } = await serve(peers)
    const response = await post(`\uFEFF${listPeers}`, { headers: { 'content-type': type } })
    expect(await response.json()).toMatchObject({ result: { peers: [] } })
  })

  test('that is not UTF-8 is refused, not altered', async () => {
    const { post } = await serve(peers)
    const response = await post(Buffer.from(listPeers.replace('1', '"é"'), 'latin1'))
    expect(await response.json()).toMatchObject({ error: { code: RPC_ERROR.parseError } })
  })

  test('that is too large gets 413, whether announced, sent at once or chunked', async () => {
    const { begin, post, call } = await serve(peers)
    const refused = { status: 413, body: { id: null, error: { message: expect.stringContaining('16 MiB') } } }
    const tooLarge = Buffer.alloc(LIMITS.requestBytes + 1, ' ')
    expect(await begin('POST', '/rpc', { 'content-length': tooLarge.length }).answer()).toMatchObject(refused)
    expect((await post(tooLarge)).status).toBe(413)
    const { sending, answer } = begin('POST', '/rpc', {})
    sending.write(tooLarge)
    expect(await answer()).toMatchObject(refused)
    expect(await call('peer.list')).toHaveProperty('result')
  })

  test("that is refused is let through, for clients like Python's that read only after sending", async () => {
    const { url } = await serve()
    const body = Buffer.alloc(LIMITS.requestBytes)
    const socket = connect(Number(new URL(url).port), '127.0.0.1')
    socket.write(`POST /rpc HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: ${body.length}\r\n\r\n`)
    if (!socket.write(body)) await once(socket, 'drain')
    expect(await text(socket)).toMatch(/^HTTP\/1.1 401/)
  })
})

describe('a long poll', () => {
  async function polled(init?: RequestInit) {
    const started = Promise.withResolvers<AbortSignal>()
    const server = await serve({
      'job.wait': async (_, { signal }) => {
        started.resolve(signal)
        await once(signal, 'abort')
        signal.throwIfAborted()
      },
    })
    const answer = server.call('job.wait', { jobId: 'a' }, init).catch(() => 'dropped')
    return { server, answer, signal: await started.promise }
  }

  test('is aborted when its client goes away', async () => {
    const leaving = new AbortController()
    const { server, signal } = await polled({ signal: leaving.signal })
    await server.call('rpc.discover')
    expect(signal.aborted).toBe(false)
    leaving.abort()
    await expect.poll(() => signal.aborted).toBe(true)
    expect(server.lines).toEqual([])
  })

  test('does not hold up closing', async () => {
    const { server, signal, answer } = await polled()
    await server.close()
    expect(signal.aborted).toBe(true)
    expect(await answer).toBe('dropped')
    expect(server.lines).toEqual([])
  })
})

describe('files', () => {
  test.each(CONTENT_TYPES)('of type "%s" go up and come down unchanged', async (type) => {
    const { send } = await serve()
    for (const { bytes, sha256, blob } of [content(MiB + 1), content(0)]) {
      const put = await send(`/blobs/${sha256}`, { method: 'PUT', body: bytes, headers: { 'content-type': type } })
      expect([put.status, await put.json()]).toEqual([201, blob])
      for (const method of ['HEAD', 'GET']) {
        const got = await send(`/blobs/${sha256}`, { method })
        expect(got.headers.get('content-length')).toBe(String(bytes.length))
        expect(Buffer.from(await got.arrayBuffer()).equals(method === 'GET' ? bytes : Buffer.alloc(0))).toBe(true)
      }
    }
  })

  test('may be chunked, and larger than a call', async () => {
    const { begin, blobs } = await serve()
    const file = content(LIMITS.requestBytes + 1)
    const { sending, answer } = begin('PUT', `/blobs/${file.sha256}`, { expect: '100-continue' })
    await once(sending, 'continue')
    sending.end(file.bytes)
    expect((await answer()).status).toBe(201)
    expect(await holds(blobs, file)).toBe(true)
  })

  test('knowing a hash grants nothing', async () => {
    const { send, blobs, uploaded } = await serve()
    const path = `/blobs/${content('secret').sha256}`
    const absent = await send(path)
    await store(blobs, 'secret')
    expect((await send(path, { method: 'PUT', body: 'guess!' })).status).toBe(400)
    const forbidden = await send(path)
    expect([absent.status, forbidden.status]).toEqual([404, 404])
    expect(await forbidden.json()).toEqual(await absent.json())
    expect(uploaded.size).toBe(0)
  })

  test.each([content('other').sha256, 'abc', 'A'.repeat(64), 'a'.repeat(200), '..%2Ftoken', '%zz', ''])(
    'under the name "%s" get 400',
    async (name) => {
      const { send, dir } = await serve()
      const response = await send(`/blobs/${name}`, { method: 'PUT', body: 'abc' })
      expect(response.status).toBe(400)
      expect(await response.json()).toEqual({ error: { code: -32602, message: expect.stringMatching('SHA') } })
      expect(filesIn(dir)).toEqual([])
    },
  )

  test('past the quota get 507, while still being sent', async () => {
    const { send, begin, dir } = await serve({}, { quotaBytes: MiB })
    const { sha256, bytes } = content(8 * MiB)
    expect((await send(`/blobs/${sha256}`, { method: 'PUT', body: bytes })).status).toBe(507)
    const { sending, answer } = begin('PUT', `/blobs/${sha256}`, {})
    sending.write(bytes)
    expect(await answer()).toMatchObject({ status: 507, body: { error: { code: RPC_ERROR.storageFull } } })
    expect(filesIn(dir)).toEqual([])
  })

  test('that are cut off leave nothing', async () => {
    const { begin, dir, lines, call } = await serve(peers)
    const { sending } = begin('PUT', `/blobs/${content(1).sha256}`, { 'content-length': 100 })
    sending.write('some')
    await expect.poll(() => filesIn(dir)).toHaveLength(1)
    sending.destroy()
    await expect.poll(() => filesIn(dir)).toEqual([])
    expect(await call('peer.list')).toHaveProperty('result')
    expect(lines).toEqual([])
  })
})

test('a wrong path or HTTP method is told the right one', async () => {
  const { send } = await serve()
  const [elsewhere, got] = [await send('/', { method: 'POST', body: listPeers }), await send('/rpc')]
  expect([elsewhere.status, got.status, got.headers.get('allow')]).toEqual([404, 405, 'POST'])
  expect((await elsewhere.json()).error.message).toContain('POST calls to /rpc')
})

test('a port in use is an error with the fix', async () => {
  const { url } = await serve()
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/)
  const second = serve({}, { port: Number(new URL(url).port) })
  await expect(second).rejects.toMatchObject({
    name: 'ActionError',
    message: expect.stringMatching(/in use.*rpc\.listen/),
  })
})
