import { expect, onTestFinished, test, vi } from 'vitest'
import { renew, revoke } from '../../../../node/net/trust/administration.ts'
import { listMembers } from '../../../../node/net/trust/membership-status.ts'
import { allConnected, federation, makeSite, numbered, TestSite } from '../overlay/sites.ts'

const states = (site) =>
  Object.fromEntries(listMembers(site.overlay.membership).map(({ name, state }) => [name, state]))
const lastDay = (site, of) => site.overlay.membership.roster.termOf(of.id).expiresAt

function daysLater(days) {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + days * 86_400_000, shouldAdvanceTime: true })
  onTestFinished(() => void vi.useRealTimers())
}

async function restart(...sites) {
  await Promise.all(sites.map((site) => site.overlay.stop()))
  for (const site of sites) await site.start()
}

test('a revocation closes connections, and reaches a site that was off without the admin', async () => {
  const [founder, a, away, rogue] = await federation('a', 'away', 'rogue')
  await expect(revoke(a.overlay.membership, 'rogue')).rejects.toThrow(/not an admin site.*ask founder/)
  await expect(revoke(founder.overlay.membership, 'rouge')).rejects.toThrow(/no site named rouge/)
  await away.overlay.stop()

  await revoke(founder.overlay.membership, 'rogue')
  rogue.overlay.send(founder.id, [numbered(1)])
  await allConnected([founder, a])
  await expect.poll(() => a.events).toContain(`revoked ${rogue.id}`)
  expect(founder.received).toEqual([])
  await expect.poll(() => rogue.overlay.warnings()).toEqual([expect.stringMatching(/was revoked by founder/)])

  await founder.overlay.stop()
  await away.start()
  await expect.poll(() => away.events).toContain(`revoked ${rogue.id}`)
  await a.overlay.stop()
  await restart(away)
  expect(states(away)).toMatchObject({ rogue: 'revoked', a: 'member' })
})

test('a site that was off when it was revoked is told so, and its name is free for a new invite only', async () => {
  const founder = await (await TestSite.found()).start()
  const { invite } = await founder.overlay.invite('lab')
  const old = await founder.invite('lab')
  await revoke(founder.overlay.membership, 'lab')
  await old.start()
  await expect.poll(() => old.overlay.warnings()).toEqual([expect.stringMatching(/was revoked by founder/)])
  expect(founder.events).not.toContain('up lab')

  await expect(makeSite('lab', { join: invite })).rejects.toThrow(/expired/)
  await allConnected([founder, await (await founder.invite('lab')).start()])
})

test('the founder can leave once there is another admin, and the sites that it admitted stay', async () => {
  const [founder, a] = await federation('a')
  await expect(founder.overlay.leave(false)).rejects.toThrow(/last admin/)
  const hq = await (await founder.invite('hq', { admin: true })).start()
  await allConnected([founder, a, hq])
  await founder.overlay.leave(false)
  expect(founder.events).toEqual(expect.arrayContaining([`revoked ${a.id}`, `revoked ${hq.id}`]))
  await expect(founder.overlay.invite('b')).rejects.toThrow(/not an admin/)

  const b = await (await hq.invite('b')).start()
  await allConnected([a, hq, b])
  await expect.poll(() => states(b)).toEqual({ founder: 'left', a: 'member', hq: 'member', b: 'member' })
  // A second site of that name could never learn that the founder's key is out.
  await expect(hq.overlay.invite('Founder')).rejects.toThrow(/was an admin site.*another name/)
  await restart(founder)
  expect(founder.overlay.warnings()).toEqual([expect.stringMatching(/has left/)])
})

test('a site cannot leave unheard', async () => {
  const [founder, a] = await federation('a')
  await founder.overlay.stop()
  await expect.poll(() => a.connected).toEqual([])
  await expect(a.overlay.leave(false)).rejects.toThrow(/peerbatch revoke a/)
  expect(states(a).a).toBe('member')
})

test('certificates renew themselves, and one that has run out needs an admin', async () => {
  const [founder, a, asleep] = await federation('a', 'asleep')
  const first = lastDay(a, a)
  await asleep.overlay.stop()
  daysLater(300)
  await restart(a)
  await expect.poll(() => lastDay(a, a) > first).toBe(true)

  daysLater(100)
  await restart(a)
  await expect.poll(() => states(a).asleep).toBe('expired')
  await asleep.start()
  await expect.poll(() => asleep.overlay.warnings().join()).toMatch(/has expired.*peerbatch renew asleep/)
  expect(asleep.connected).toEqual([])
  await renew(founder.overlay.membership, 'asleep')
  await allConnected([founder, a, asleep])
  await expect.poll(() => asleep.overlay.warnings()).toEqual([])
})

test('with no admin left, the other sites go on past their dates', async () => {
  const [founder, a, b] = await federation('a', 'b')
  await founder.overlay.stop()
  daysLater(1_000)
  await restart(a, b)
  await allConnected([a, b])
})
