import { readFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { Client } from '../../../../node/app/client/index.ts'
import { certificateFor } from '../../../../node/app/rpc/certificate.ts'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { SiteConfig } from '../../../../protocols/site-config.ts'
import { scratch } from '../../documents/scratch.ts'
import { serve } from './served.ts'

const status = { 'site.status': () => ({ name: 'lab' }) }
const configWith = (rpc: object) => SiteConfig.parse({ name: 'lab', listen: 'none', rpc })
const PUBLIC = configWith({ listen: '0.0.0.0:4711', hosts: ['Lab.example.org'] })

describe('a request', () => {
  test.each([
    [200, { host: 'localhost:9000' }],
    [200, { host: '[::1]:9000' }],
    [200, { host: 'LAB.example.org.' }],
    [200, { host: 'lab.example.org', origin: 'https://lab.example.org' }],
    [403, { host: 'other.example:4711' }],
    [403, { host: 'other.example:4711', origin: 'http://other.example:4711' }],
    [403, { host: '127.0.0.1.other.example' }],
    [403, { host: 'other.example@localhost' }],
    [403, { host: 'localhost:4711', origin: 'http://localhost:8888' }],
    [403, { origin: 'null' }],
  ])('gets status %i with %o', async (expected, headers) => {
    const { begin } = await serve(status, { names: ['lab.example.org'] })
    const { sending, answer } = begin('POST', '/rpc', headers)
    sending.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'site.status' }))
    expect((await answer()).status).toBe(expected)
  })
})

describe('TLS', () => {
  test('is needed off loopback, by the server and by the client', async () => {
    await expect(serve(status, { host: '0.0.0.0' })).rejects.toThrow('plain HTTP is for loopback only')
    expect(() => new Client({ url: 'http://lab.invalid:4711', token: 'good' })).toThrow('unencrypted')
    expect(await certificateFor(siteFolder(scratch()), configWith({ listen: 'localhost:4711' }))).toBeUndefined()
  })

  test("with the site's own certificate is trusted by those who have a copy, and by nobody else", async () => {
    const folder = siteFolder(scratch())
    const tls = await certificateFor(folder, PUBLIC)
    expect(await certificateFor(folder, PUBLIC)).toEqual(tls)
    const { url } = await serve(status, { tls })
    const ask = (ca?: string) => new Client({ url, token: 'good', ca }).call('site.status', {})
    expect(await ask(readFileSync(folder.rpcCertificate, 'utf8'))).toEqual({ name: 'lab' })

    const untrusted = { message: expect.stringContaining('--ca'), maybeDelivered: false }
    await expect(ask()).rejects.toMatchObject(untrusted)
    await expect(ask((await certificateFor(siteFolder(scratch()), PUBLIC)).cert)).rejects.toMatchObject(untrusted)
    await expect(ask('not a certificate')).rejects.toThrow('PEM')
  })

  test('takes the files that site.yaml names, if they belong together', async () => {
    const [folder, other] = [siteFolder(scratch()), siteFolder(scratch())]
    const [own] = await Promise.all([certificateFor(folder, PUBLIC), certificateFor(other, PUBLIC)])
    const named = (key) =>
      certificateFor(folder, configWith({ listen: '127.0.0.1:1', tls: { certificate: 'rpc.crt', key } }))
    expect(await named('rpc.key')).toEqual(own)
    await expect(named(other.rpcKey)).rejects.toThrow('correct rpc.tls')
  })
})
