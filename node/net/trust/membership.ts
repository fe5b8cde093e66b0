/**
 * A site's key and its membership of the federation, as site.key and membership.json hold them.
 * An admission is on disk before anyone hears of it. Only `init` and the running node write.
 */
import { readFileSync } from 'node:fs'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { z } from 'zod'
import type { Member, SiteId } from '../../../protocols/ids.ts'
import {
  type Certificate,
  type Chain,
  type Claims,
  Grant,
  MEMBERSHIP_LIMITS,
  MembershipFile,
  type RefusalReason,
  type Renewal,
  type Revocation,
  type Signed,
} from '../../../protocols/membership.ts'
import { writeDurably, writeJson } from '../../base/durable-file.ts'
import { ActionError, errorMessage } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { Roster } from './roster.ts'
import { sign, verify } from './signed-claims.ts'
import { formatSiteKey, parseSiteKey, type SiteKey } from './site-key.ts'

/** Checking a signature takes a fraction of a millisecond, and a peer may send thousands. */
const STATEMENTS_AT_ONCE = 50

/** What a new site knows of itself. */
type Origin = Pick<MembershipFile, 'federation' | 'name' | 'grant' | 'inviter'>

export class Membership {
  readonly key: SiteKey
  readonly roster: Roster
  /** Hears of the statements that are new to the roster. */
  onChange: ((statements: Signed[]) => void) | undefined
  readonly #folder: SiteFolder
  /** Shared by calls that overlap, so that `onChange` hears of statements in the order in which they were accepted. */
  readonly #unannounced: Signed[] = []
  #file: MembershipFile

  private constructor(folder: SiteFolder, key: SiteKey, file: MembershipFile) {
    this.#folder = folder
    this.key = key
    this.roster = new Roster(file.federation)
    this.#file = file
  }

  /** Starts a federation whose root is `key`. */
  static async found(folder: SiteFolder, key: SiteKey, name: string): Promise<Membership> {
    const membership = Membership.#create(folder, key, { federation: key.id, name })
    await membership.accept([await membership.#certify(key.id, name, ['site', 'admin'])])
    return membership
  }

  /** A site that has yet to redeem its grant. */
  static invited(folder: SiteFolder, key: SiteKey, signed: Signed, grant: Grant): Membership {
    const { federation, name } = grant
    const inviter = { id: grant.issuer, addresses: grant.addresses }
    return Membership.#create(folder, key, { federation, name, grant: signed, inviter })
  }

  static #create(folder: SiteFolder, key: SiteKey, origin: Origin): Membership {
    const file: MembershipFile = { version: 1, ...origin, roster: [], admitted: [] }
    writeDurably(folder.key, formatSiteKey(key))
    const membership = new Membership(folder, key, file)
    membership.#store(file)
    return membership
  }

  static async load(folder: SiteFolder): Promise<Membership> {
    const key = readPart(folder.key, parseSiteKey)
    const membership = new Membership(folder, key, readPart(folder.membership, parseMembership))
    const { roster, chain } = membership
    for (const signed of [...membership.#file.roster, ...(chain ?? []).toReversed()]) await roster.take(signed)
    if (chain && !roster.certificateOf(key.id)) {
      throw new ActionError(
        `${folder.membership} holds no valid certificate for the key in ${folder.key}: restore both from one backup`,
      )
    }
    return membership
  }

  get self(): Member {
    return { id: this.key.id, name: this.#file.name }
  }

  get federation(): SiteId {
    return this.#file.federation
  }

  /** Absent until the site is admitted. */
  get chain(): Chain | undefined {
    return this.#file.chain
  }

  get grant(): Signed | undefined {
    return this.#file.grant
  }

  get inviter(): MembershipFile['inviter'] {
    return this.#file.inviter
  }

  /** What is new takes effect even if it cannot be stored, as a full disk must not keep a revoked site in. */
  async learn(statements: Signed[]): Promise<void> {
    for (const [at, signed] of statements.entries()) {
      if (await this.roster.take(signed)) this.#unannounced.push(signed)
      if ((at + 1) % STATEMENTS_AT_ONCE === 0) await nextTurn()
    }
    const fresh = this.#unannounced.splice(0)
    if (fresh.length === 0) return
    try {
      this.#store({ ...this.#file, roster: this.roster.statements })
    } finally {
      this.onChange?.(fresh)
    }
  }

  /** The member that `id` is, once its own evidence is in the roster. */
  async identify(id: SiteId, chain: Chain, renewal: Signed[] = []): Promise<Member | undefined> {
    // What could not be stored is shown again at the next handshake.
    await this.learn([...chain.toReversed(), ...renewal]).catch(() => undefined)
    const certificate = this.roster.member(id)
    return certificate && !this.hasLapsed(id) ? { id, name: certificate.name } : undefined
  }

  /**
   * To an admin, a certificate ends at its date. To another site, only once that site's own has been renewed since:
   * with no admin left, nobody could be renewed, and the federation must go on.
   */
  hasLapsed(id: SiteId): boolean {
    const { expiresAt } = this.roster.termOf(id) ?? {}
    const own = this.roster.termOf(this.key.id)
    const renewedMs = own?.expiresAt === undefined ? Infinity : Date.parse(own.issuedAt)
    return expiresAt !== undefined && Date.parse(expiresAt) <= Math.min(Date.now(), renewedMs)
  }

  /** Takes the chain that this site's grant was redeemed for. */
  async accept(chain: Chain): Promise<void> {
    const member = await this.identify(this.key.id, chain)
    if (member?.name !== this.self.name) throw new Error('it answered with a certificate that is not valid')
    this.#store({ ...this.#file, chain, grant: undefined, roster: this.roster.statements })
  }

  async renew(subject: SiteId): Promise<void> {
    const renewal: Renewal = { ...this.#claims(), kind: 'renewal', subject, expiresAt: endOfTerm() }
    await this.learn([await sign(renewal, this.key)])
  }

  signRevocation(subject: SiteId): Promise<Signed> {
    const upholds = this.roster.statementsBy(subject)
    return sign<Revocation>({ ...this.#claims(), kind: 'revocation', subject, upholds }, this.key)
  }

  /** Redeems a grant that this site issued. The site that redeemed it may ask again, as its answer can be lost. */
  async admit(id: SiteId, signed: Signed): Promise<Chain | RefusalReason> {
    const { roster, federation } = this
    const grant = await verify(signed, Grant)
    if (grant?.issuer !== this.key.id || grant.federation !== federation) return 'invalid'
    if (!roster.isAdmin(this.key.id) || roster.isOut(id)) return 'invalid'

    // Nothing is awaited between these checks and the write, so of two sites that race for a grant only one wins.
    const { serial, name, roles } = grant
    const earlier = this.#file.admitted.find((admission) => admission.serial === serial)
    if (earlier && earlier.id !== id) return 'used'
    if (!earlier) {
      if (Date.parse(grant.expiresAt) <= Date.now() || this.#predatesRevocation(grant)) return 'expired'
      if (!roster.isFree(name)) return 'name-taken'
      if (roster.member(id) || roster.isFull) return 'invalid'
      const admitted = [...this.#file.admitted, { serial, id, name, at: new Date().toISOString() }]
      this.#store({ ...this.#file, admitted })
    }

    await this.learn([await this.#certify(id, name, roles)])
    return roster.member(id) ? roster.chainOf(id) : 'name-taken'
  }

  /** A site that was revoked must not come back on a spare invite. */
  #predatesRevocation({ name, issuedAt }: Grant): boolean {
    const holder = this.roster.holderOf(name)
    const revocation = holder && this.roster.revocationOf(holder)
    return revocation !== undefined && Date.parse(issuedAt) <= Date.parse(revocation.issuedAt)
  }

  #certify(subject: SiteId, name: string, roles: string[]): Promise<Signed> {
    const expiresAt = roles.includes('admin') ? undefined : endOfTerm()
    return sign<Certificate>({ ...this.#claims(), kind: 'certificate', subject, name, roles, expiresAt }, this.key)
  }

  #claims(): Claims & { issuedAt: string } {
    return { version: 1, federation: this.federation, issuer: this.key.id, issuedAt: new Date().toISOString() }
  }

  #store(file: MembershipFile): void {
    writeJson(this.#folder.membership, file)
    this.#file = file
  }
}

function endOfTerm(): string {
  return new Date(Date.now() + MEMBERSHIP_LIMITS.certificateMs).toISOString()
}

function parseMembership(text: string): MembershipFile {
  const json: unknown = JSON.parse(text)
  if (z.object({ version: z.int().gt(1) }).safeParse(json).success) {
    throw new ActionError('a newer release wrote it: upgrade peerbatch')
  }
  const parsed = MembershipFile.safeParse(json)
  if (!parsed.success) throw new Error(z.prettifyError(parsed.error).replaceAll(/\s+/g, ' '))
  return parsed.data
}

function readPart<T>(path: string, parse: (text: string) => T): T {
  try {
    return parse(readFileSync(path, 'utf8'))
  } catch (error) {
    if (error instanceof ActionError) throw new ActionError(`cannot read ${path}: ${error.message}`)
    throw new ActionError(
      `cannot read ${path} (${errorMessage(error)}): run as the site's owner, or restore the file from a backup`,
    )
  }
}
