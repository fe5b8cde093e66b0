import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, onTestFinished, test, vi } from 'vitest'
import { InputError } from '../../../../node/base/errors.ts'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { inviteFromFolder, readInvite } from '../../../../node/net/trust/invites.ts'
import { Membership } from '../../../../node/net/trust/membership.ts'
import { generateSiteKey } from '../../../../node/net/trust/site-key.ts'
import { MEMBERSHIP_LIMITS } from '../../../../protocols/membership.ts'
import { allConnected, makeSite, scratch, TestSite } from '../overlay/sites.ts'

function aWeekLater() {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + MEMBERSHIP_LIMITS.inviteMs + 1 })
  onTestFinished(() => void vi.useRealTimers())
}

test('an invite is one shell-safe word that survives mail, and any damage to it is told', async () => {
  const { invite } = await inviteFromFolder((await TestSite.found()).dir, 'lab')
  expect(invite).toMatch(/^pb1[\w.-]+$/)
  expect((await readInvite(` "${invite.replace(/.{70}/g, '$&\r\n')}".\n`)).grant.name).toBe('lab')
  await fc.assert(
    // The last character holds spare bits, which mean nothing.
    fc.asyncProperty(fc.nat(invite.length - 2), fc.boolean(), async (at, cut) => {
      const rest = cut ? '' : (invite[at] === 'A' ? 'B' : 'A') + invite.slice(at + 1)
      await expect(readInvite(invite.slice(0, at) + rest)).rejects.toThrow(InputError)
    }),
    { seed: 1 },
  )
})

test('an invite admits one site, even across a restart, and a refusal leaves no folder', async () => {
  const founder = await (await TestSite.found()).start()
  const { invite } = await founder.overlay.invite('lab')
  const twin = await founder.overlay.invite('LAB')
  const racers = await Promise.allSettled([1, 2, 3].map(() => makeSite('lab', { join: invite })))
  expect(racers.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected', 'rejected'])

  await founder.overlay.stop()
  await founder.start()
  const parent = scratch()
  const dir = join(parent, 'new', 'lab')
  await expect(makeSite('lab', { dir, join: invite })).rejects.toThrow(/already used/)
  await expect(makeSite('LAB', { dir, join: twin.invite })).rejects.toThrow(/under another name/)
  await expect(founder.overlay.invite('lab')).rejects.toThrow(/already has a site named lab/)
  expect(readdirSync(parent)).toEqual([])
})

test('the wrong name and an expired invite are refused without the inviter', async () => {
  const { invite } = await inviteFromFolder((await TestSite.found()).dir, 'lab')
  const dir = join(scratch(), 'site')
  await expect(makeSite('hpc', { dir, join: invite })).rejects.toThrow(/use --name lab/)
  aWeekLater()
  await expect(makeSite('lab', { dir, join: invite })).rejects.toThrow(/expired/)
  expect(existsSync(dir)).toBe(false)
})

test('the admin refuses late and foreign grants, but answers again whoever redeemed one in time', async () => {
  const [founder, foreign] = await Promise.all([TestSite.found(), TestSite.found()])
  const grant = async (site: TestSite, name: string) =>
    (await readInvite((await inviteFromFolder(site.dir, name)).invite)).signed
  const [early, late] = await Promise.all([grant(founder, 'early'), grant(founder, 'late')])
  const [a, b] = await Promise.all([generateSiteKey(), generateSiteKey()])
  const admin = await Membership.load(siteFolder(founder.dir))

  expect(await admin.admit(a.id, await grant(foreign, 'early'))).toBe('invalid')
  expect(await admin.admit(a.id, early)).toHaveLength(1)
  expect(await admin.admit(a.id, late)).toBe('invalid')
  aWeekLater()
  expect(await admin.admit(a.id, early)).toHaveLength(1)
  expect(await admin.admit(b.id, late)).toBe('expired')
})

test('a site that could not reach its inviter joins once it can, and a second one is told why not', async () => {
  const founder = await TestSite.found()
  const { invite } = await inviteFromFolder(founder.dir, 'lab')
  const made = await makeSite('lab', { join: invite })
  expect(made).toMatchObject({ standing: 'pending', unreachable: expect.stringMatching(/nothing listens there/) })
  const second = new TestSite((await makeSite('lab', { join: invite })).folder.root)

  const lab = await new TestSite(made.folder.root).start()
  await expect.poll(() => lab.overlay.warnings()).toEqual([expect.stringMatching(/not yet admitted.*cannot reach/)])
  await allConnected([await founder.start(), lab])
  expect(lab.overlay.warnings()).toEqual([])
  await expect(lab.overlay.invite('third')).rejects.toThrow(/not an admin/)

  await second.start()
  await expect.poll(() => second.overlay.warnings()).toEqual([expect.stringMatching(/not admitted.*already used/)])
})

test('a founder that only dials out cannot invite', async () => {
  const { dir } = await TestSite.found('founder', { listen: 'none' })
  await expect(inviteFromFolder(dir, 'lab')).rejects.toThrow(/set `listen`/)
})
