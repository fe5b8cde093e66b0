/** What Debian's registry cannot be made to do: tokens, redirects and faults. test/real/ has the real one. */
import { once } from 'node:events'
import { chmodSync } from 'node:fs'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test, vi } from 'vitest'
import { RegistryClient } from '../../../../node/app/software/images/registry-client.ts'
import { RegistryHttp } from '../../../../node/app/software/images/registry-http.ts'
import { findLogin } from '../../../../node/app/software/images/registry-login.ts'
import { BASE, contentsOf, newDesk } from '../../../support/image-desk.ts'
import { buildImage, digestOf, file, json, writeFolder } from '../../../support/image-files.ts'

const image = await buildImage([BASE, [file('a', 'text')]])
const TOP_LAYER = digestOf(image.packed[1])
const AUTH = btoa('ada:pass:word')

/** Serves the image under any name, where `intercept` returns nothing. */
async function serve(intercept: (request: IncomingMessage, response: ServerResponse) => unknown = () => {}) {
  const requests: IncomingMessage[] = []
  const server = createServer(async (request, response) => {
    requests.push(request)
    if (await intercept(request, response)) return
    response.end([image.config, ...image.packed].find((blob) => request.url.endsWith(digestOf(blob))) ?? image.manifest)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`
  return { host, requests, reference: `${host}/lab/tool:1` }
}

/** Each token that `admits` earns is good for `uses` requests. */
async function serveWithTokens(admits: (request: IncomingMessage) => boolean | Promise<boolean>, uses = 100) {
  let left = 0
  const issuer = await serve(async (request, response) => {
    if (!(await admits(request))) return response.writeHead(401).end()
    left = uses
    return response.end(json({ access_token: 'granted' }))
  })
  const challenge = `Bearer realm="http://${issuer.host}/token",service="lab, inc",scope="repository:lab/tool:pull"`
  const registry = await serve((request, response) => {
    if (request.headers.authorization === 'Bearer granted' && left-- > 0) return undefined
    return response.writeHead(401, { 'www-authenticate': challenge }).end()
  })
  return { ...registry, issuer }
}

function storeLogins(dir: string, logins: object, path = '.docker/config.json') {
  writeFolder(dir, [file(path, json(logins))])
}

function installHelper(dir: string, script: string) {
  writeFolder(dir, [file('path/docker-credential-test', `#!/bin/sh\n${script}`)])
  chmodSync(join(dir, 'path/docker-credential-test'), 0o755)
  vi.stubEnv('PATH', `${dir}/path:${process.env.PATH}`)
}

test('a public image needs only an anonymous token, which is renewed when it runs out', async () => {
  const desk = newDesk()
  storeLogins(desk.dir, { credsStore: 'not-installed' })
  const { reference, issuer } = await serveWithTokens(({ headers }) => !headers.authorization, 2)
  expect(contentsOf((await desk.obtain(reference)).root)).toEqual({ a: 'text' })
  expect(issuer.requests.length).toBeGreaterThan(1)
  expect(issuer.requests[0].url).toBe('/token?service=lab%2C+inc&scope=repository%3Alab%2Ftool%3Apull')
})

test('a private image takes the login from a credential helper, and says why there is none', async () => {
  const desk = newDesk()
  const { host, reference } = await serveWithTokens(({ headers }) => headers.authorization === `Basic ${AUTH}`)
  await desk.refuses(reference, new RegExp(`asks for a login.*docker login ${host}`))
  storeLogins(desk.dir, { credsStore: 'other', credHelpers: { [host]: 'test' } })
  await desk.refuses(reference, 'docker-credential-test could not be run')
  installHelper(desk.dir, `echo '{"Username":"ada","Secret":"wrong"}'`)
  await desk.refuses(reference, `refuses the login in ${desk.dir}/.docker/config.json`)
  installHelper(desk.dir, `[ "$1 $(cat)" = 'get ${host}' ] && echo '{"Username":"ada","Secret":"pass:word"}'`)
  expect(contentsOf((await desk.obtain(reference)).root)).toEqual({ a: 'text' })
})

test('an identity token is exchanged for a token', async () => {
  const desk = newDesk()
  const { host, reference } = await serveWithTokens(
    async (request) => new URLSearchParams(await text(request)).get('refresh_token') === 'lasting',
  )
  storeLogins(desk.dir, { auths: { [host]: { auth: btoa('0000:'), identitytoken: 'lasting' } } })
  expect(contentsOf((await desk.obtain(reference)).root)).toEqual({ a: 'text' })
})

test("a login is found under Docker's and podman's keys, and only for its own registry", () => {
  const { dir } = newDesk()
  const login = (registry: string, repository = 'lab/tool') =>
    findLogin({ kind: 'registry', registry, repository, version: '1' })
  const user = (...where: [string, string?]) => {
    const found = login(...where).login
    return found?.kind === 'password' ? atob(found.base64) : undefined
  }
  const auths = (keys: string[]) => ({
    auths: Object.fromEntries(keys.map((key, at) => [key, { auth: btoa(`${at}:`) }])),
  })
  storeLogins(dir, auths(['https://index.docker.io/v1/']))
  storeLogins(dir, auths(['unused.example', 'a.example', 'a.example/lab']), 'containers/auth.json')
  expect([user('docker.io'), user('a.example', 'labs/tool'), user('a.example')]).toEqual(['0:', '1:', '2:'])
  expect([user('a.example.org'), user('a.example:5000')]).toEqual([undefined, undefined])
  writeFolder(dir, [file('.docker/config.json', '{"auths": hunter2')])
  expect(login('docker.io')).toEqual({ remark: `${dir}/.docker/config.json: it is not a valid file of logins` })
})

test('a redirect to a blob store carries no login, even if the store asks for one', async () => {
  const desk = newDesk()
  let isAsking = true
  const store = await serve(
    (_, response) =>
      isAsking && response.writeHead(401, { 'www-authenticate': `Bearer realm="http://${store.host}/"` }).end(),
  )
  const { host, reference } = await serve(({ url, headers }, response) => {
    if (headers.authorization !== `Basic ${AUTH}`)
      return response.writeHead(401, { 'www-authenticate': 'Basic realm="r"' }).end()
    if (url.startsWith('/v2/')) return response.writeHead(307, { location: `/moved${url}` }).end()
    return url.includes('/blobs/') && response.writeHead(302, { location: `http://${store.host}${url}` }).end()
  })
  storeLogins(desk.dir, { auths: { [host]: { auth: AUTH } } })
  await desk.refuses(reference, `${store.host} failed (HTTP 401)`)
  isAsking = false
  expect(contentsOf((await desk.obtain(reference)).root)).toEqual({ a: 'text' })
  expect(store.requests.map(({ headers }) => headers.authorization)).toEqual(Array(4).fill(undefined))
})

test('a registry that is not on loopback is never followed to plain HTTP', async () => {
  const { host, requests } = await serve()
  const http = new RegistryHttp(new URL('https://registry.example'), 1000)
  await expect(http.ask(new URL(`http://${host}/`), {})).rejects.toThrow('only HTTPS')
  expect(requests).toEqual([])
})

test('a broken download is tried again', async () => {
  const desk = newDesk()
  let breaks = 1
  const { reference } = await serve(({ url }, response) => {
    if (!url.endsWith(TOP_LAYER) || breaks-- <= 0) return false
    response.write(image.packed[1].subarray(0, 20), () => response.destroy())
    return true
  })
  expect(contentsOf((await desk.obtain(reference)).root)).toEqual({ a: 'text' })
})

test.each<[string, string, (response: ServerResponse) => unknown, string]>([
  ['keeps failing', TOP_LAYER, (response) => response.writeHead(503).end(), 'failed (HTTP 503)'],
  [
    'limits pulls',
    '/1',
    (response) => response.writeHead(429).end(json({ errors: [{ message: 'slow\x1b' }] })),
    'HTTP 429: slow\\u001b',
  ],
  [
    'sends too much',
    TOP_LAYER,
    (response) => response.end(Buffer.alloc(9999)),
    'layer 2 is longer than its manifest says',
  ],
  ['sends a web page', '/1', (response) => response.end('<html>'), 'its manifest is not that of'],
  [
    'redirects in a circle',
    '/1',
    (response) => response.writeHead(302, { location: '1' }).end(),
    'redirects without end',
  ],
])('a registry that %s is reported', async (_, path, answer, words) => {
  const { reference } = await serve(({ url }, response) => url.endsWith(path) && answer(response))
  await newDesk().refuses(reference, words)
})

test('a registry that stalls before or in its answer is given up', async () => {
  const { host } = await serve(({ url }, response) => url.endsWith('/before') || response.write('{') || true)
  const client = new RegistryClient(
    { kind: 'registry', registry: host, repository: 'a', version: '1' },
    { stallMs: 100 },
  )
  onTestFinished(() => client.close())
  await Promise.all(
    ['before', 'within'].map((tag) => expect(client.manifest(tag)).rejects.toThrow('sent nothing for 0.1 s')),
  )
})

test('an interrupted pull ends at once, and leaves nothing behind', async () => {
  const desk = newDesk()
  const interruption = new AbortController()
  const { reference } = await serve(({ url }) => url.endsWith(TOP_LAYER) && (interruption.abort() ?? true))
  await expect(desk.obtain(reference, { signal: interruption.signal })).rejects.toMatchObject({ name: 'AbortError' })
  expect(desk.cached()).toEqual([])
})
