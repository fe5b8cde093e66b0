/** Issues certificates, and checks that a chain leads from a peer id, through admins only, to the federation's root. */
import type { SiteId } from '../../protocols/ids.ts'
import { Certificate, type Chain, type Signed } from '../../protocols/membership.ts'
import { sign, verify } from './signed.ts'
import type { SiteKey } from './site-key.ts'

type Terms = Omit<Certificate, 'version' | 'kind' | 'issuer' | 'issuedAt'>

export function issueCertificate(issuer: SiteKey, terms: Terms): Promise<Signed> {
  const issuedAt = new Date().toISOString()
  return sign<Certificate>({ version: 1, kind: 'certificate', issuer: issuer.id, issuedAt, ...terms }, issuer)
}

/** The certificate of `site`, if the chain proves it a member. */
export async function verifyChain(chain: Chain, federation: SiteId, site: SiteId): Promise<Certificate | undefined> {
  let own: Certificate | undefined
  let subject = site
  for (const signed of chain) {
    const certificate = await verify(signed, Certificate)
    if (certificate?.federation !== federation || certificate.subject !== subject) return undefined
    if (!certificate.roles.includes(own ? 'admin' : 'site')) return undefined
    if (certificate.expiresAt !== undefined && Date.parse(certificate.expiresAt) <= Date.now()) return undefined
    own ??= certificate
    if (certificate.issuer === federation) return own
    subject = certificate.issuer
  }
  return undefined
}
