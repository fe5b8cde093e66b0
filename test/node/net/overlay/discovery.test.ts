import { readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { freePort } from '../../../../node/app/setup/free-port.ts'
import { NEIGHBOURS } from '../../../../node/net/overlay/neighbour-policy.ts'
import { allConnected, federation, numbered, TestSite } from './sites.ts'

function edit(site: TestSite, pattern: RegExp, line: string) {
  const path = join(site.dir, 'site.yaml')
  writeFileSync(path, readFileSync(path, 'utf8').replace(pattern, line))
}

test('sites that know only the founder find each other, and outlive it', async () => {
  const founder = await TestSite.found()
  const others = await Promise.all(['a', 'b', 'c', 'd'].map((name) => founder.invite(name)))
  const sites = await Promise.all([...others, founder].map((site) => site.start()))
  await allConnected(sites)
  for (const site of sites) expect(site.events).toHaveLength(4)

  await founder.overlay.stop()
  await allConnected(others)

  const [a, b] = others as [TestSite, TestSite]
  await a.overlay.stop()
  await a.start()
  await allConnected(others)
  expect(b.events.filter((event) => event === 'up a')).toHaveLength(2)
  expect(b.saves).toBe(4)
})

test('a site that only dials out finds a late joiner, and redials a peer that comes back', async () => {
  const founder = await (await TestSite.found()).start()
  const hidden = await (await founder.invite('hidden', { listen: 'none' })).start()
  await allConnected([founder, hidden])
  const late = await (await founder.invite('late')).start()
  await allConnected([founder, hidden, late])

  await Promise.all([founder.overlay.stop(), late.overlay.stop()])
  await expect.poll(() => hidden.overlay.warnings()).toEqual([expect.stringMatching(/no other site can be reached/)])
  await late.start()
  await allConnected([hidden, late])
  expect(hidden.overlay.warnings()).toEqual([])
})

test.for(['send', 'discover'])('a site with enough neighbours finds a stranger through %s', async (way) => {
  const founder = await (await TestSite.found()).start()
  const gpu = await founder.invite('gpu')
  gpu.provides = ['gpu:a100']
  await allConnected([founder, await gpu.start()])

  const { target } = NEIGHBOURS
  onTestFinished(() => void Object.assign(NEIGHBOURS, { target }))
  Object.assign(NEIGHBOURS, { target: 1 })
  const seeker = await (await founder.invite('seeker', { listen: 'none' })).start()
  await expect.poll(() => seeker.connected).toEqual(['founder'])
  if (way === 'send') {
    seeker.overlay.send(gpu.id, [numbered(1)])
  } else {
    await expect.poll(() => gpu.logs.some(({ key }) => key === 'gpu:a100')).toBe(true)
    seeker.overlay.discover(['gpu:a100'])
  }
  await expect.poll(() => seeker.events).toContain('up gpu')
})

test('a site that moved to another port is stored with its new address', async () => {
  const [founder, a] = await federation('a')
  await a.overlay.stop()
  const port = await freePort()
  edit(a, /^listen: .*/m, `listen: 127.0.0.1:${port}`)
  await a.start()
  await expect.poll(() => founder.book.get(a.id)?.addresses).toEqual([`/ip4/127.0.0.1/tcp/${port}`])
})

const hasIPv6 = await freePort('::1').then(Boolean, () => false)

test.for(['localhost', ...(hasIPv6 ? ['[::1]'] : [])])('a site can listen on %s', async (host) => {
  const founder = await (await TestSite.found('founder', { listen: `${host}:0` })).start()
  const a = await (await founder.invite('a')).start()
  await allConnected([founder, a])
})

test('a port in use and a changed name are explained', async () => {
  const port = await freePort()
  const site = await TestSite.found('lab', { listen: `127.0.0.1:${port}` })
  const holder = createServer()
  onTestFinished(() => void holder.close())
  await new Promise<void>((resolve) => holder.listen(port, '127.0.0.1', resolve))
  await expect(site.start()).rejects.toThrow(/cannot listen on 127.0.0.1:\d+: the port is in use.*site.yaml/)

  edit(site, /^name: .*/m, 'name: other')
  await expect(site.start()).rejects.toThrow(/knows this site as lab/)
})
