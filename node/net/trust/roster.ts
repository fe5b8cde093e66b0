/**
 * Who is in the federation, and who is out: a growing set of signed statements, of which every site keeps a copy.
 * A statement is taken only if its issuer has the right to make it, as far as the statements before it show. So they
 * are stored and passed on in the order in which they were taken.
 */
import { createHash } from 'node:crypto'
import type { SiteId } from '../../../protocols/ids.ts'
import {
  type Certificate,
  MEMBERSHIP_LIMITS,
  type Renewal,
  type Revocation,
  type Signed,
  Statement,
} from '../../../protocols/membership.ts'
import { verify } from './signed-claims.ts'

interface HeldStatement<T extends Statement> {
  signed: Signed
  claims: T
  fingerprint: string
}

interface Entry {
  certificate: HeldStatement<Certificate>
  /** Only the latest is kept. */
  renewal?: HeldStatement<Renewal>
  revocations: (HeldStatement<Revocation> & { upheld: Set<string> })[]
}

export class Roster {
  readonly #root: SiteId
  readonly #taken = new Map<string, HeldStatement<Statement>>()
  readonly #entries = new Map<SiteId, Entry>()
  /** The latest holder of each name. Names that differ only in case count as one, as people would confuse them. */
  readonly #holders = new Map<string, SiteId>()

  constructor(root: SiteId) {
    this.#root = root
  }

  get statements(): Signed[] {
    return Array.from(this.#taken.values(), ({ signed }) => signed)
  }

  /** The same at two sites that hold the same statements, in whatever order. */
  get digest(): string {
    return fingerprintOf([...this.#taken.keys()].sort().join())
  }

  /** Of every site that was ever admitted. */
  get certificates(): Certificate[] {
    return Array.from(this.#entries.values(), ({ certificate }) => certificate.claims)
  }

  get isFull(): boolean {
    return this.#entries.size >= MEMBERSHIP_LIMITS.sites
  }

  /** The site's certificate, unless it is out. */
  member(id: SiteId): Certificate | undefined {
    const entry = this.#entries.get(id)
    return entry?.revocations.length === 0 && this.#isAuthorized(entry.certificate)
      ? entry.certificate.claims
      : undefined
  }

  isAdmin(id: SiteId): boolean {
    return this.member(id)?.roles.includes('admin') === true
  }

  /** It was admitted, and has left or was revoked, or the revocation of its admin did not uphold its admission. */
  isOut(id: SiteId): boolean {
    return this.#entries.has(id) && !this.member(id)
  }

  /** The latest site to have this name, which may be out. */
  holderOf(name: string): SiteId | undefined {
    return this.#holders.get(name.toLowerCase())
  }

  /**
   * Whether a new site may be given this name. An admin's is never given again: the new site would refuse its
   * namesake's certificate, and so miss that admin's revocation and the sites that it admitted.
   */
  isFree(name: string): boolean {
    const holder = this.holderOf(name)
    return !holder || (this.isOut(holder) && !this.certificateOf(holder)?.roles.includes('admin'))
  }

  certificateOf(id: SiteId): Certificate | undefined {
    return this.#entries.get(id)?.certificate.claims
  }

  revocationOf(id: SiteId): Revocation | undefined {
    return this.#entries.get(id)?.revocations[0]?.claims
  }

  /** When the site's certificate was last issued or renewed, and when it runs out. */
  termOf(id: SiteId): Pick<Certificate, 'issuedAt' | 'expiresAt'> | undefined {
    const entry = this.#entries.get(id)
    return (entry?.renewal ?? entry?.certificate)?.claims
  }

  /** The site's certificate, then its issuer's, and so on up to one that the root issued. */
  chainOf(id: SiteId): Signed[] {
    const certificate = this.#entries.get(id)?.certificate
    if (!certificate) return []
    const { issuer } = certificate.claims
    return issuer === this.#root ? [certificate.signed] : [certificate.signed, ...this.chainOf(issuer)]
  }

  /** The site's revocation or else its renewal, after the certificates that a reader needs in order to take it. */
  evidenceOn(id: SiteId): Signed[] {
    const entry = this.#entries.get(id)
    const latest = entry?.revocations[0] ?? entry?.renewal
    return latest ? [...this.chainOf(latest.claims.issuer).reverse(), latest.signed] : []
  }

  /** What a revocation of this site should uphold: all that it is known to have decided. */
  statementsBy(id: SiteId): string[] {
    return [...this.#taken.values()]
      .filter(({ claims }) => claims.issuer === id && claims.kind !== 'renewal')
      .map(({ fingerprint }) => fingerprint)
  }

  /** False if the statement is known, outdated, forged, of an unknown kind, or not its issuer's to make. */
  async take(signed: Signed): Promise<boolean> {
    const fingerprint = fingerprintOf(signed)
    const claims = this.#taken.has(fingerprint) ? undefined : await verify(signed, Statement)
    if (claims?.federation !== this.#root || !this.#enter(signed, claims, fingerprint)) return false
    this.#taken.set(fingerprint, { signed, claims, fingerprint })
    return true
  }

  #enter(signed: Signed, claims: Statement, fingerprint: string): boolean {
    const { issuer, subject } = claims
    const entry = this.#entries.get(subject)
    const isLeaving = claims.kind === 'revocation' && issuer === subject && this.member(subject) !== undefined
    if (!isLeaving && !this.#isAuthorized({ signed, claims, fingerprint })) return false

    if (claims.kind === 'certificate') {
      if (entry || this.isFull || this.#isHeld(claims.name) || !claims.roles.includes('site')) return false
      if (this.chainOf(issuer).length >= MEMBERSHIP_LIMITS.chainLength) return false
      this.#entries.set(subject, { certificate: { signed, claims, fingerprint }, revocations: [] })
      this.#holders.set(claims.name.toLowerCase(), subject)
    } else if (claims.kind === 'renewal') {
      const { expiresAt } = this.termOf(subject) ?? {}
      if (!entry || !expiresAt || Date.parse(claims.expiresAt) <= Date.parse(expiresAt)) return false
      if (entry.renewal) this.#taken.delete(entry.renewal.fingerprint)
      entry.renewal = { signed, claims, fingerprint }
    } else {
      if (!entry || entry.revocations.some((earlier) => earlier.claims.issuer === issuer)) return false
      entry.revocations.push({ signed, claims, fingerprint, upheld: new Set(claims.upholds) })
    }
    return true
  }

  #isHeld(name: string): boolean {
    const holder = this.holderOf(name)
    return holder !== undefined && !this.isOut(holder)
  }

  /** Of an admin that is out, only what its revocation upholds counts: a date proves nothing, as the admin wrote it. */
  #isAuthorized({ claims: { issuer }, fingerprint }: HeldStatement<Statement>): boolean {
    const entry = this.#entries.get(issuer)
    if (entry?.revocations.some(({ upheld }) => !upheld.has(fingerprint))) return false
    if (issuer === this.#root) return true
    return entry?.certificate.claims.roles.includes('admin') === true && this.#isAuthorized(entry.certificate)
  }
}

/** Of the claims alone, as one signature can be spelled in several ways. */
function fingerprintOf(signed: string): string {
  const [claims = ''] = signed.split('.', 1)
  return createHash('sha256').update(claims).digest().subarray(0, 18).toString('base64url')
}
