/**
 * A site's AWS account, for `cloud network` and `cloud image`. Each resource that they make is a *part*, which is tagged
 * when it is made and found by its tag. Most of EC2's creating calls take no idempotency token, so a call is repeated
 * only after a refusal. Listings lag, so a creation stays noted in cloud.json until its part has been listed.
 */
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import {
  EC2,
  EC2ServiceException,
  type Filter,
  type ResourceType,
  type Tag,
  type TagSpecification,
} from '@aws-sdk/client-ec2'
import { z } from 'zod'
import type { CloudConfig } from '../../../protocols/cloud.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { ActionError, InputError } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { readSiteConfig } from '../../documents/site-file.ts'
import { Membership } from '../../net/trust/membership.ts'
import { tryLock } from '../../store/file-lock.ts'
import { awsCode, explain, isForbidden } from './aws-errors.ts'
import { type CloudState, readCloudState, writeCloudState } from './cloud-state.ts'
import { clientConfig, SITE_TAG, siteTags } from './ec2-client.ts'

const PART_TAG = 'peerbatch:part'

/** How long a new part may stay out of EC2's listings. */
export const LAG_MS = 120_000
const PATIENCE_MS = 45 * 60_000
const FIRST_PAUSE_MS = 50
const LONGEST_PAUSE_MS = 10_000

/** Refusals that time cures: the thing named is too new, still changing or still in use. */
const NOT_YET = /\.NotFound$|^(IncorrectState|DependencyViolation|InvalidSnapshot\.InUse|RequestLimitExceeded)$/
const REFUSED_FOR_MS = 5 * 60_000

/** By part, when its creation was asked for. */
const Unseen = z.record(z.string(), z.number())

export interface Part<T> {
  name: string
  find(): Promise<T[]>
  tags(...types: ResourceType[]): TagSpecification[]
}

export type Lister<T> = (query: { Filters: Filter[] }) => Promise<T[] | undefined>

export type Progress = (line: string) => void

export class Account {
  readonly folder: SiteFolder
  readonly site: SiteConfig
  readonly cloud: CloudConfig
  readonly siteId: string
  readonly progress: Progress
  /** Sends each call once. Reads go through `read`, and changes through `change`. */
  readonly ec2: EC2

  private constructor(folder: SiteFolder, site: SiteConfig, cloud: CloudConfig, siteId: string, progress: Progress) {
    this.folder = folder
    this.site = site
    this.cloud = cloud
    this.siteId = siteId
    this.progress = progress
    this.ec2 = new EC2({ ...clientConfig(cloud), maxAttempts: 1 })
  }

  /** Runs `work` as the only such command on this folder. */
  static async use<T>(folder: SiteFolder, progress: Progress, work: (account: Account) => Promise<T>): Promise<T> {
    const site = readSiteConfig(folder)
    const { cloud } = site
    if (!cloud)
      throw new InputError(`${folder.config} has no \`cloud\`: add it, as in \`cloud: { region: us-east-1 }\``)
    const account = new Account(folder, site, cloud, (await Membership.load(folder)).self.id, progress)
    const lock = tryLock(join(folder.root, 'cloud.lock'), 0)
    if (!lock)
      throw new ActionError(
        `another \`cloud network\` or \`cloud image\` is running on ${folder.root}: let it end first`,
      )
    try {
      return await work(account)
    } finally {
      account.ec2.destroy()
      lock.close()
    }
  }

  readState<T>(key: string, schema: z.ZodType<T>): T | undefined {
    const parsed = schema.optional().safeParse(readCloudState(this.folder)[key])
    if (parsed.success) return parsed.data
    throw new InputError(`${this.folder.cloud}: \`${key}\` is damaged: delete that field and run this again`)
  }

  /** Sets these fields of cloud.json, and drops those that are undefined. */
  updateState(fields: CloudState): void {
    writeCloudState(this.folder, { ...readCloudState(this.folder), ...fields })
  }

  /** The tags of what is listed are checked again, since the result may be deleted. */
  part<T extends { Tags?: Tag[] }>(name: string, list: Lister<T>): Part<T> {
    const wanted = Object.entries({ [SITE_TAG]: this.siteId, [PART_TAG]: name })
    const Filters = wanted.map(([key, value]) => ({ Name: `tag:${key}`, Values: [value] }))
    const isOurs = ({ Tags }: T): boolean =>
      wanted.every(([key, value]) => Tags?.some((tag) => tag.Key === key && tag.Value === value))
    const Tags = [...siteTags(this.siteId, this.site.name), { Key: PART_TAG, Value: name }]
    return {
      name,
      find: async () => (await this.read(`look for the ${name}`, () => list({ Filters })))?.filter(isOurs) ?? [],
      tags: (...types) => types.map((ResourceType) => ({ ResourceType, Tags })),
    }
  }

  /** As `find`, but first gives a creation that an earlier run asked for its time to be listed. */
  async findSettled<T>({ name: part, find }: Part<T>): Promise<T[]> {
    const askedMs = this.readState('unseen', Unseen)?.[part]
    if (askedMs === undefined) return find()
    const found = await this.until(`the ${part} that an earlier run asked for`, async () => {
      const parts = await find()
      return (parts.length > 0 || Math.abs(Date.now() - askedMs) > LAG_MS) && parts
    })
    this.#noteUnseen(part, undefined)
    return found
  }

  async ensure<T>(wanted: Part<T>, create: () => Promise<unknown>): Promise<T> {
    const { name: part, find } = wanted
    const [existing] = await this.findSettled(wanted)
    if (existing) return existing
    this.progress(`creating the ${part}`)
    await this.change(`create the ${part}`, async () => {
      this.#noteUnseen(part, Date.now())
      try {
        await create()
      } catch (error) {
        if (isRefusal(error)) this.#noteUnseen(part, undefined)
        throw error
      }
    })
    const created = await this.until(`the new ${part} to be listed`, async () => (await find())[0])
    this.#noteUnseen(part, undefined)
    return created
  }

  /** `done` matches the refusals which mean that the change has been made already. */
  async change(action: string, call: () => Promise<unknown>, done?: RegExp): Promise<void> {
    const giveUpMs = Date.now() + REFUSED_FOR_MS
    await this.until(`AWS to be ready to ${action}`, async () => {
      try {
        await call()
        return true
      } catch (error) {
        if (isRefusal(error) && done?.test(error.name)) return true
        if (isRefusal(error) && NOT_YET.test(error.name) && Date.now() < giveUpMs) return false
        throw failure(action, error)
      }
    })
  }

  async read<T>(action: string, call: () => Promise<T>): Promise<T> {
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs *= 4) {
      try {
        return await call()
      } catch (error) {
        const isBusy = error instanceof EC2ServiceException && (error.$metadata.httpStatusCode ?? 0) >= 500
        if (!isBusy || pauseMs > LONGEST_PAUSE_MS) throw failure(action, error)
        await sleep(pauseMs)
      }
    }
  }

  async until<T>(awaited: string, check: () => Promise<T | false | undefined>): Promise<T> {
    const giveUpMs = Date.now() + PATIENCE_MS
    for (let pauseMs = FIRST_PAUSE_MS; Date.now() < giveUpMs; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      const result = await check()
      if (result) return result
      if (pauseMs === FIRST_PAUSE_MS) this.progress(`waiting for ${awaited}`)
      await sleep(pauseMs)
    }
    throw new ActionError(`gave up waiting for ${awaited}: run the command again to go on`)
  }

  #noteUnseen(part: string, askedMs: number | undefined): void {
    const { [part]: _, ...unseen } = this.readState('unseen', Unseen) ?? {}
    if (askedMs !== undefined) unseen[part] = askedMs
    this.updateState({ unseen: Object.keys(unseen).length > 0 ? unseen : undefined })
  }
}

/** Whether the call is known to have changed nothing. */
function isRefusal(error: unknown): error is Error {
  if (error instanceof ActionError || awsCode(error) === 'CredentialsProviderError') return true
  if (!(error instanceof EC2ServiceException)) return false
  return (error.$metadata.httpStatusCode ?? 500) < 500 || /^(RequestLimitExceeded$|Insufficient)/.test(error.name)
}

function failure(action: string, error: unknown): ActionError {
  const cause = isForbidden(error)
    ? 'AWS forbids it: grant the permissions in docs/iam-policy-admin.json'
    : explain(error)
  return new ActionError(
    `could not ${action}: ${cause}\nWhatever was made stays, and is billed. Run the command again to go on.`,
    { cause: error },
  )
}
