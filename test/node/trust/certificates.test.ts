import { expect, test } from 'vitest'
import { issueCertificate, verifyChain } from '../../../node/trust/certificates.ts'
import { sign, verify } from '../../../node/trust/signed.ts'
import { generateSiteKey, type SiteKey } from '../../../node/trust/site-key.ts'
import { SiteId } from '../../../protocols/ids.ts'
import { Certificate, Grant } from '../../../protocols/membership.ts'

const [root, admin, site] = await Promise.all([generateSiteKey(), generateSiteKey(), generateSiteKey()])
const federation = root.id

const certify = (issuer: SiteKey, subject: SiteKey, terms = {}) =>
  issueCertificate(issuer, { federation, subject: subject.id, name: 'lab', roles: ['site'], ...terms })
const nameBy = async (...chain: Promise<string>[]) =>
  (await verifyChain(await Promise.all(chain), federation, site.id))?.name

test('a chain leads to the root through admins only', async () => {
  expect(await nameBy(certify(root, site))).toBe('lab')
  expect(await nameBy(certify(admin, site), certify(root, admin, { name: 'hq', roles: ['admin'] }))).toBe('lab')
  expect(await nameBy(certify(admin, site), certify(root, admin))).toBeUndefined()
  expect(await nameBy(certify(admin, site))).toBeUndefined()
  expect(await nameBy(certify(site, site), certify(root, root, { roles: ['admin'] }))).toBeUndefined()
})

test('a certificate counts only for its subject, federation, role and time', async () => {
  expect(await nameBy(certify(root, admin))).toBeUndefined()
  expect(await nameBy(certify(root, site, { federation: admin.id }))).toBeUndefined()
  expect(await nameBy(certify(root, site, { roles: ['worker'] }))).toBeUndefined()
  expect(await nameBy(certify(root, site, { expiresAt: '2020-01-01T00:00:00Z' }))).toBeUndefined()
})

test('only the named issuer can sign, and one kind of claim is not another', async () => {
  const signed = await certify(root, site)
  expect(await verify(signed, Grant)).toBeUndefined()
  expect(await nameBy(sign((await verify(signed, Certificate)) as Certificate, admin))).toBeUndefined()
})

test('unknown fields and roles are ignored, and an unknown version is refused', async () => {
  expect(await nameBy(certify(root, site, { roles: ['relay', 'site'], later: true }))).toBe('lab')
  expect(await nameBy(certify(root, site, { version: 2 }))).toBeUndefined()
})

test('a certificate of version 1 stays valid', async () => {
  const founder = SiteId.parse('12D3KooWPpdfMhJ2YsBsKwbsYgsj2GZ8Crqqdk9nXAkVZyEtoArK')
  const chain = [
    'eyJ2ZXJzaW9uIjoxLCJraW5kIjoiY2VydGlmaWNhdGUiLCJpc3N1ZXIiOiIxMkQzS29vV1BwZGZNaEoyWXNCc0t3YnNZZ3NqMkdaOENycXFkazluWEFrVlp5RXRvQXJLIiwiaXNzdWVkQXQiOiIyMDI2LTEyLTI1VDA1OjM1OjE5LjEyOVoiLCJmZWRlcmF0aW9uIjoiMTJEM0tvb1dQcGRmTWhKMllzQnNLd2JzWWdzajJHWjhDcnFxZGs5blhBa1ZaeUV0b0FySyIsInN1YmplY3QiOiIxMkQzS29vV1BwZGZNaEoyWXNCc0t3YnNZZ3NqMkdaOENycXFkazluWEFrVlp5RXRvQXJLIiwibmFtZSI6ImxhYiIsInJvbGVzIjpbInNpdGUiLCJhZG1pbiJdfQ.xy4HqUihjG7niqaG65L7utb-TNk-0jzEZkRhZvs4Is13jp0FTm5bL7yTL8NRvZO1tXDNYZc9jrh4820oyZGQCg',
  ]
  expect((await verifyChain(chain, founder, founder))?.name).toBe('lab')
})
