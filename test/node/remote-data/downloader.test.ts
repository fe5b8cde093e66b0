/** Downloads from a real web server that misbehaves. */
import { randomBytes } from 'node:crypto'
import { buffer } from 'node:stream/consumers'
import fc from 'fast-check'
import { afterAll, expect, test } from 'vitest'
import { isAllowed } from '../../../node/remote-data/allowed-urls.ts'
import { Downloader } from '../../../node/remote-data/downloader.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { file, type Handler, redirect, startWebServer } from '../../support/sources.ts'

const web = await startWebServer()
afterAll(web.stop)

const patience = { stallMs: 20_000, pausesMs: [0, 0, 0, 0, 0], giveUpMs: 60_000 }
const downloader = new Downloader(patience)
let served = 0
/** The handlers take turns, and the last one stays. */
const serve = (...handlers: Handler[]) =>
  new URL(
    `${web.serve(`/${served++}`, (request, response, count) =>
      handlers[Math.min(count, handlers.length - 1)](request, response, count),
    )}?Signature=hush`,
  )
const read = (url: URL, more = {}, by = downloader) => by.download({ url, ...more }, (content) => buffer(content))
const answer =
  (status: number, body = '', headers = {}): Handler =>
  (_, response) =>
    response.writeHead(status, headers).end(body)
const raw =
  (text: string): Handler =>
  (request) =>
    request.socket.end(text)

test('wherever it is cut, a download yields one whole version, or says that the source changed', async () => {
  const versions = [randomBytes(3000), randomBytes(3000)]
  const turn = fc.record({ version: fc.nat(1), upTo: fc.nat(3000), ranges: fc.boolean() })
  const property = fc.asyncProperty(
    fc.array(turn, { maxLength: 2 }),
    fc.nat(1),
    fc.boolean(),
    async (cuts, last, hasTags) => {
      const turns = [...cuts, { version: last }]
      const url = serve(
        ...turns.map(({ version, ...how }) => file(versions[version], { ...how, etag: hasTags ? `"${version}"` : '' })),
      )
      const got = await read(url).catch((error) => error)
      if (Buffer.isBuffer(got)) return versions.some((version) => version.equals(got))
      return /the source changed/.test(got.message) && turns.some(({ version }) => version !== last)
    },
  )
  await fc.assert(property, { seed: 1, numRuns: 60 })
})

test('a download goes on from where it was cut, however often, and outlasts a busy server', async () => {
  const content = randomBytes(10_000)
  const url = serve(answer(503), file(content, { upTo: 1000 }), answer(429), file(content, { upTo: 1000 }))
  expect((await read(url)).equals(content)).toBe(true)
  const ranges = web.askedFor(url.pathname).map(({ headers }) => headers.range)
  expect(ranges.slice(0, 5)).toEqual([undefined, undefined, 'bytes=1000-', 'bytes=1000-', 'bytes=2000-'])
})

const EXPIRED = '<Error><Code>AccessDenied</Code><Message>Request has expired hush</Message></Error>'
test.each<[string, Handler[], object, RegExp]>([
  ['a 404', [answer(404)], {}, /not found \(HTTP 404\)/],
  ['an expired signature', [answer(403, EXPIRED)], {}, /signature has expired/],
  ['one that expires midway', [file('abcdef', { upTo: 2 }), answer(403, EXPIRED)], {}, /signature has expired/],
  ['a refusal', [answer(403)], {}, /access is denied/],
  ['a failing server', [answer(500)], {}, /failing or busy \(HTTP 500\)/],
  ['an answer that is no file', [answer(202, 'soon')], {}, /HTTP 202/],
  ['a part that was not asked for', [answer(206, 'a', { 'content-range': 'bytes 0-0/5' })], {}, /HTTP 206/],
  ['a short body', [file('abcdef', { upTo: 2, ranges: false })], {}, /cut short after 2 of its 6 bytes/],
  ['short chunks', [raw('HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n')], {}, /cut short/],
  ['fewer bytes than were announced', [answer(200, 'abc')], { sizeBytes: 4 }, /cut short after 3 of its 4/],
  ['more', [answer(200, 'abc')], { sizeBytes: 2 }, /source changed/],
  ['a body with no known end', [raw('HTTP/1.0 200 OK\r\n\r\nabc')], {}, /does not say where it ends/],
  ['another size', [file('abc')], { sizeBytes: 4 }, /source changed from 4 to 3 bytes/],
  ['another ETag', [file('abc')], { etag: '"2"' }, /source changed/],
  [
    'a file past the limit',
    [raw(`HTTP/1.1 200 OK\r\ncontent-length: ${LIMITS.remoteFileBytes + 1}\r\n\r\n`)],
    {},
    /larger than the limit/,
  ],
  ['endless redirects', [redirect('?again=hush')], {}, /redirects more than 10 times/],
  ['a redirect to another scheme', [redirect('file:///nothing?hush')], {}, /not followed/],
])('%s is named, and the query is not', async (_, handlers, expected, cause) => {
  const error = await read(serve(...handlers), expected).catch((thrown) => thrown)
  expect(error.message).toMatch(cause)
  expect(error.message).toContain(web.origin)
  expect(error.message).not.toContain('hush')
})

test('a stall is named', async () => {
  const impatient = new Downloader({ ...patience, stallMs: 200, pausesMs: [] })
  await expect(read(serve(file('abcdef', { upTo: 2, stalls: true })), {}, impatient)).rejects.toThrow(/stalled/)
})

test('a file is described with or without ranges, also if it is empty', async () => {
  for (const content of ['', 'abc']) {
    for (const ranges of [true, false]) {
      const version = await downloader.describe({ url: serve(file(content, { ranges })) })
      expect(version).toEqual({ sizeBytes: content.length, etag: '1' })
    }
  }
})

test('a redirect is followed only within the allowed prefixes', async () => {
  const allows = (url: URL) => isAllowed([`${web.origin}/open/`], url)
  web.serve('/open/file', file('open'))
  web.serve('/closed', file('closed'))
  expect(String(await read(new URL(web.serve('/open/in', redirect('file'))), { allows }))).toBe('open')
  const out = read(new URL(web.serve('/open/out', redirect('../closed'))), { allows })
  await expect(out).rejects.toMatchObject({ kind: 'not-allowed', message: expect.stringContaining('redirects to') })
  expect(web.askedFor('/closed')).toEqual([])
})
