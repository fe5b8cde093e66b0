import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Roster } from '../../../../node/net/trust/roster.ts'
import { sign } from '../../../../node/net/trust/signed-claims.ts'
import { generateSiteKey } from '../../../../node/net/trust/site-key.ts'
import { SiteId } from '../../../../protocols/ids.ts'

const [root, admin, deputy, site, puppet] = await Promise.all(Array.from({ length: 5 }, generateSiteKey))
const ADMIN = { roles: ['site', 'admin'] }

function state(issuer, kind, subject, terms) {
  const issuedAt = new Date().toISOString()
  return sign(
    { version: 1, federation: root.id, issuer: issuer.id, kind, subject: subject.id, issuedAt, ...terms },
    issuer,
  )
}
const certify = (issuer, subject, terms = {}) =>
  state(issuer, 'certificate', subject, { name: subject.id.slice(-12), roles: ['site'], ...terms })
const revoke = (issuer, subject, knowing?) =>
  state(issuer, 'revocation', subject, { upholds: knowing?.statementsBy(subject.id) ?? [] })

async function rosterOf(...statements) {
  const roster = new Roster(root.id)
  for (const signed of statements) await roster.take(await signed)
  return roster
}
const admits = async (...statements) => (await rosterOf(...statements)).member(site.id) !== undefined

test('a chain leads to the root through admins only', async () => {
  expect(await admits(certify(root, site))).toBe(true)
  expect(await admits(certify(root, admin, ADMIN), certify(admin, site))).toBe(true)
  expect(await admits(certify(root, admin), certify(admin, site))).toBe(false)
  expect(await admits(certify(admin, site))).toBe(false)
  expect(await admits(certify(root, root, ADMIN), certify(site, site, ADMIN))).toBe(false)
})

test('a certificate counts only for its federation and role, from its issuer, under a free name', async () => {
  expect(await admits(certify(root, site, { federation: admin.id }))).toBe(false)
  expect(await admits(certify(root, site, { roles: ['worker'] }))).toBe(false)
  expect(await admits(certify(admin, site, { issuer: root.id }))).toBe(false)
  expect(await admits(certify(root, admin, { name: 'lab' }), certify(root, site, { name: 'LAB' }))).toBe(false)
})

test('unknown fields and roles are ignored, and an unknown version is refused', async () => {
  expect(await admits(certify(root, site, { roles: ['relay', 'site'], later: true }))).toBe(true)
  expect(await admits(certify(root, site, { version: 2 }))).toBe(false)
})

test('only an admin or the site itself can put a site out, and then its name is free', async () => {
  const both = [certify(root, site, { name: 'lab' }), certify(root, puppet)]
  expect(await admits(...both, revoke(puppet, site))).toBe(true)
  expect(await admits(...both, revoke(site, site))).toBe(false)
  const roster = await rosterOf(...both, revoke(root, site), certify(root, site), certify(root, admin, { name: 'lab' }))
  expect([roster.isOut(site.id), roster.holderOf('lab')]).toEqual([true, admin.id])
})

test('what a revoked admin decided before stands, and what it signs after is void, in any order', async () => {
  const before = await rosterOf(certify(root, root, ADMIN), certify(root, admin, ADMIN), certify(root, site))
  const news = await Promise.all([
    revoke(admin, root, before),
    certify(root, deputy, ADMIN),
    certify(deputy, puppet),
    revoke(root, root, await rosterOf(...before.statements, certify(root, deputy))),
  ])
  await fc.assert(
    fc.asyncProperty(fc.shuffledSubarray(news.slice(0, 3), { minLength: 3 }), async (order) => {
      const roster = await rosterOf(...before.statements, ...order, news[3], revoke(root, admin), revoke(deputy, site))
      for (const copy of [roster, await rosterOf(...roster.statements)]) {
        const members = [root, admin, deputy, site, puppet].filter(({ id }) => copy.member(id))
        expect([members, copy.digest]).toEqual([[admin, site], roster.digest])
      }
    }),
    { seed: 1, numRuns: 12 },
  )
})

test('only the latest renewal is kept', async () => {
  const renew = (issuer, year) => state(issuer, 'renewal', site, { expiresAt: `${year}-01-01T00:00:00Z` })
  const certificate = certify(root, site, { expiresAt: '2030-01-01T00:00:00Z' })
  const roster = await rosterOf(certificate, renew(root, 2031), renew(root, 2033), renew(root, 2032), renew(site, 2040))
  expect([roster.termOf(site.id)?.expiresAt, roster.statements.length]).toEqual(['2033-01-01T00:00:00Z', 2])
})

test('a certificate of version 1 stays valid', async () => {
  const founder = SiteId.parse('12D3KooWPpdfMhJ2YsBsKwbsYgsj2GZ8Crqqdk9nXAkVZyEtoArK')
  const roster = new Roster(founder)
  await roster.take(
    'eyJ2ZXJzaW9uIjoxLCJraW5kIjoiY2VydGlmaWNhdGUiLCJpc3N1ZXIiOiIxMkQzS29vV1BwZGZNaEoyWXNCc0t3YnNZZ3NqMkdaOENycXFkazluWEFrVlp5RXRvQXJLIiwiaXNzdWVkQXQiOiIyMDI2LTEyLTI1VDA1OjM1OjE5LjEyOVoiLCJmZWRlcmF0aW9uIjoiMTJEM0tvb1dQcGRmTWhKMllzQnNLd2JzWWdzajJHWjhDcnFxZGs5blhBa1ZaeUV0b0FySyIsInN1YmplY3QiOiIxMkQzS29vV1BwZGZNaEoyWXNCc0t3YnNZZ3NqMkdaOENycXFkazluWEFrVlp5RXRvQXJLIiwibmFtZSI6ImxhYiIsInJvbGVzIjpbInNpdGUiLCJhZG1pbiJdfQ.xy4HqUihjG7niqaG65L7utb-TNk-0jzEZkRhZvs4Is13jp0FTm5bL7yTL8NRvZO1tXDNYZc9jrh4820oyZGQCg',
  )
  expect(roster.member(founder)?.name).toBe('lab')
})
