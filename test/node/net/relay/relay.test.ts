import { readFileSync, writeFileSync } from 'node:fs'
import { connect } from 'node:net'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { checkNetwork } from '../../../../node/app/doctor/network-check.ts'
import { freePort } from '../../../../node/app/setup/free-port.ts'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { readSiteConfig } from '../../../../node/documents/site-file.ts'
import { readHead, sendHead } from '../../../../node/net/relay/stream-headers.ts'
import { issuePass } from '../../../../node/net/trust/relay-pass.ts'
import { readRelays } from '../../../../node/net/trust/relays-file.ts'
import { generateSiteKey, parseSiteKey } from '../../../../node/net/trust/site-key.ts'
import { PEER_PROTOCOL } from '../../../../protocols/peer.ts'
import { RELAY_LIMITS, RELAY_PROTOCOL, RelayAnswer } from '../../../../protocols/relay.ts'
import { addressOf, rawPeer } from '../overlay/raw-peer.ts'
import { allConnected, makeSite, numbered, TestSite } from '../overlay/sites.ts'

const HIDDEN = { listen: 'none' }
const configOf = (site: TestSite) => readSiteConfig(siteFolder(site.dir))
const keyOf = (site: TestSite) => parseSiteKey(readFileSync(siteFolder(site.dir).key, 'utf8'))
const viaOf = (site: TestSite, other: TestSite) => site.overlay.peers().find(({ id }) => id === other.id)?.via
const doctor = (site: TestSite) => checkNetwork(configOf(site), readRelays(siteFolder(site.dir)), site.overlay.peers())

async function behindRelay(...names: string[]) {
  const hub = await (await TestSite.found('hub')).start()
  const hidden = await Promise.all(names.map(async (name) => (await hub.invite(name, HIDDEN)).start()))
  await allConnected([hub, ...hidden])
  return [hub, ...hidden]
}

/** All that the port says before it hangs up. */
async function ask(site: TestSite, request: string | Uint8Array) {
  const socket = connect(configOf(site).listen)
  socket.write(request)
  return socket.toArray().then(String, () => '')
}

test('sites that only dial out find each other, and go on through another relay when the first is gone', async () => {
  const [hub, a, b] = await behindRelay('a', 'b')
  expect([viaOf(a, hub), viaOf(a, b), viaOf(b, a)]).toEqual([null, 'hub', 'hub'])

  const second = await (await hub.invite('second')).start()
  await allConnected([hub, a, b, second])
  await expect.poll(() => [viaOf(second, a), viaOf(second, b)]).toEqual([null, null])
  await expect.poll(() => doctor(a).message).toContain('through hub, second')
  await hub.overlay.stop()
  await expect.poll(() => [viaOf(a, b), viaOf(b, a)]).toEqual(['second', 'second'])
  a.overlay.send(b.id, [numbered(1)])
  await expect.poll(() => b.received).toEqual([numbered(1)])

  await second.overlay.stop()
  await expect.poll(() => a.connected).toEqual([])
  expect(doctor(a)).toMatchObject({ status: 'warning', message: expect.stringContaining('no relay is connected') })
  await hub.start()
  await allConnected([hub, a, b])
})

test('an admin that only dials out admits a site through its relay', async () => {
  const hub = await (await TestSite.found('hub')).start()
  const { invite } = await hub.overlay.invite('admin', { admin: true })
  const admin = new TestSite((await makeSite('admin', { join: invite, ...HIDDEN })).folder.root)
  await expect(admin.invite('early')).rejects.toThrow(/only dials out.*peerbatch start/)
  await allConnected([hub, await admin.start()])
  await allConnected([hub, admin, await (await admin.invite('new', HIDDEN)).start()])
})

test('a site whose port is shut is reached through a relay, and doctor says so', async () => {
  const [hub, hidden] = await behindRelay('hidden')
  const shut = await hub.invite('shut')
  const path = join(shut.dir, 'site.yaml')
  const announce = [`127.0.0.1:${await freePort()}`]
  writeFileSync(path, stringify({ ...parse(readFileSync(path, 'utf8')), announce }))
  await allConnected([hub, hidden, await shut.start()])
  expect(doctor(shut)).toMatchObject({ status: 'warning', message: expect.stringMatching(/lets hidden .*firewall/) })
  expect(doctor(hub).status).toBe('ok')
})

test('a relay takes no caller without a good pass, and none to anywhere but its neighbours', async () => {
  const [hub, hidden] = await behindRelay('hidden')
  const stranger = await generateSiteKey()
  const bearing = (pass: string) => ask(hub, `GET /relay/${pass} HTTP/1.1\r\n\r\n`)
  const genuine = issuePass(keyOf(hidden), 'site', Date.now() + 3_600_000)
  const bad = [
    '',
    genuine.replace('.site.', '.workers.'),
    issuePass(keyOf(hidden), 'site', Date.now() - 2_000),
    issuePass({ ...stranger, id: hidden.id }, 'site'),
  ]
  for (const pass of bad) expect(await bearing(pass)).toMatch(/^HTTP\/1.1 403/)
  expect(await bearing(issuePass(stranger, 'site'))).toMatch(/^HTTP\/1.1 503/)
  expect(await ask(hub, 'G'.repeat(RELAY_LIMITS.headBytes))).toBe('')
  await fc.assert(
    fc.asyncProperty(fc.string({ unit: 'binary' }), async (text) => {
      expect(await ask(hub, `GET /relay/${text}\r\n\r\n`)).toMatch(/^HTTP\/1.1 403/)
    }),
    { seed: 1, numRuns: 30 },
  )

  const member = await rawPeer(await hub.invite('member'))
  // A node hangs up on a member that takes no link.
  await member.handle(PEER_PROTOCOL, () => {})
  const stream = await member.dialProtocol(addressOf(hub), RELAY_PROTOCOL)
  sendHead(stream, { to: stranger.id })
  expect(await readHead(stream, RelayAnswer)).toEqual({ type: 'not-connected' })
  expect(hidden.events.filter((event) => event.startsWith('down'))).toEqual([])
})
