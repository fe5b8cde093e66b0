/**
 * A site's key and its standing in the federation, as site.key and membership.json hold them.
 * Every change is on disk before anyone hears of it. Only `init` and the running node write.
 */
import { readFileSync } from 'node:fs'
import { z } from 'zod'
import type { Member, SiteId } from '../../protocols/ids.ts'
import { type Chain, Grant, MembershipFile, type RefusalReason, type Signed } from '../../protocols/membership.ts'
import { writeDurably } from '../config/durable-file.ts'
import { ActionError, errorMessage } from '../errors.ts'
import type { SiteFolder } from '../site-folder.ts'
import { issueCertificate, verifyChain } from './certificates.ts'
import { verify } from './signed.ts'
import { formatSiteKey, parseSiteKey, type SiteKey } from './site-key.ts'

export class Membership {
  readonly key: SiteKey
  readonly #folder: SiteFolder
  #file: MembershipFile

  private constructor(folder: SiteFolder, key: SiteKey, file: MembershipFile) {
    this.#folder = folder
    this.key = key
    this.#file = file
  }

  /** Starts a federation whose root is `key`. */
  static async found(folder: SiteFolder, key: SiteKey, name: string): Promise<Membership> {
    const federation = key.id
    const chain = [await issueCertificate(key, { federation, subject: key.id, name, roles: ['site', 'admin'] })]
    return Membership.#create(folder, key, { version: 1, federation, name, chain, admitted: [] })
  }

  /** A site that has yet to redeem its grant. */
  static invited(folder: SiteFolder, key: SiteKey, signed: Signed, grant: Grant): Membership {
    const { federation, name } = grant
    const inviter = { id: grant.issuer, addresses: grant.addresses }
    return Membership.#create(folder, key, { version: 1, federation, name, grant: signed, inviter, admitted: [] })
  }

  static #create(folder: SiteFolder, key: SiteKey, file: MembershipFile): Membership {
    writeDurably(folder.key, formatSiteKey(key))
    const membership = new Membership(folder, key, file)
    membership.#store(file)
    return membership
  }

  static async load(folder: SiteFolder): Promise<Membership> {
    const key = readPart(folder.key, parseSiteKey)
    const membership = new Membership(folder, key, readPart(folder.membership, parseMembership))
    if (membership.chain && !(await membership.identify(key.id, membership.chain))) {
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

  async isAdmin(): Promise<boolean> {
    const own = this.chain && (await verifyChain(this.chain, this.federation, this.key.id))
    return own?.roles.includes('admin') ?? false
  }

  /** Names that differ only in case count as one, as people would confuse them. */
  isTaken(name: string): boolean {
    return [this.self, ...this.#file.admitted].some((site) => site.name.toLowerCase() === name.toLowerCase())
  }

  /** The member that `chain` proves `id` to be. */
  async identify(id: SiteId, chain: Chain): Promise<Member | undefined> {
    const certificate = await verifyChain(chain, this.federation, id)
    return certificate && { id, name: certificate.name }
  }

  /** Takes the chain that this site's grant was redeemed for. */
  async accept(chain: Chain): Promise<void> {
    const member = await this.identify(this.key.id, chain)
    if (member?.name !== this.self.name) throw new Error('it answered with a certificate that is not valid')
    this.#store({ ...this.#file, chain, grant: undefined })
  }

  /** Redeems a grant that this site issued. The site that redeemed it may ask again, as its answer can be lost. */
  async admit(id: SiteId, signed: Signed): Promise<Chain | RefusalReason> {
    const { chain, federation } = this
    const grant = await verify(signed, Grant)
    if (!chain || grant?.issuer !== this.key.id || grant.federation !== federation) return 'invalid'

    // Nothing is awaited between these checks and the write, so only one of two racing sites wins.
    const { serial, name, roles } = grant
    const earlier = this.#file.admitted.find((admission) => admission.serial === serial)
    if (earlier && earlier.id !== id) return 'used'
    if (!earlier) {
      if (Date.parse(grant.expiresAt) <= Date.now()) return 'expired'
      if (this.isTaken(name)) return 'name-taken'
      if (id === this.key.id || this.#file.admitted.some((admission) => admission.id === id)) return 'invalid'
      const admitted = [...this.#file.admitted, { serial, id, name, at: new Date().toISOString() }]
      this.#store({ ...this.#file, admitted })
    }

    const certificate = await issueCertificate(this.key, { federation, subject: id, name, roles })
    return this.key.id === federation ? [certificate] : [certificate, ...chain]
  }

  #store(file: MembershipFile): void {
    writeDurably(this.#folder.membership, `${JSON.stringify(file, null, 2)}\n`)
    this.#file = file
  }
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
