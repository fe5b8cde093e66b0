/**
 * Carries out the core's orders to deliver outputs. An account's deliveries go one after another, and each is committed
 * before the next begins: so two tasks never write one file at once, and a restart repeats at most the last.
 */

import { existsSync, readdirSync, rmSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import type { Logger } from 'pino'
import { type JobId, jobOf } from '../../protocols/ids.ts'
import { treeOf } from '../../protocols/outcome.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import { OWNER } from '../../protocols/users.ts'
import { append } from '../../src/model/collections/multimap.ts'
import type { Action } from '../../src/model/effects.ts'
import type { Event } from '../../src/model/events.ts'
import { errorMessage, unlessMissing } from '../base/errors.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { journalIn } from '../delivery/journal.ts'
import { originalsOf, placesOf } from '../delivery/order.ts'
import { Writer } from '../delivery/writer.ts'
import { type Account, findAccount, isRoot } from '../execution/isolation/accounts.ts'
import type { Driver } from './driver.ts'
import type { Storage } from './storage.ts'

/** A writer waits this long for its account's next task. */
const IDLE_MS = 2_000

type Order = Extract<Action, { type: 'deliver' }>

export interface RightsComponents {
  config: Pick<SiteConfig, 'name' | 'isolation'>
  storage: Pick<Storage, 'users'>
}

interface DeliveryComponents extends RightsComponents {
  folder: Pick<SiteFolder, 'blobs' | 'deliveries'>
  storage: Pick<Storage, 'users' | 'jobs' | 'fetched' | 'write'>
  driver: Pick<Driver, 'commit'>
  log: Logger
}

/** Whose rights a user's outputs are written with: those that their tasks have here. Absent: the node's own. */
export function deliveryRightsOf(
  { config, storage }: RightsComponents,
  user: string,
): { account?: string; refusal?: string } {
  if (user === OWNER) return {}
  const account = storage.users.accountOf(user)
  if (account && isRoot()) return { account }
  if (account) return { refusal: `only a node that is root can write as ${account}` }
  return config.isolation.kind === 'none' ? {} : { refusal: `you have no Unix account of your own at ${config.name}` }
}

export class Deliveries {
  readonly #site: DeliveryComponents
  /** By account, with '' for the node's own. The first order of each is being carried out. */
  readonly #queues = new Map<string, Order[]>()
  readonly #writers = new Map<string, { writer: Writer; home: string; idle?: NodeJS.Timeout }>()

  constructor(site: DeliveryComponents) {
    this.#site = site
  }

  /** A delivery that failed keeps its journal for a retry, until its job is gone. */
  removeStaleJournals(): void {
    const { folder, storage } = this.#site
    for (const name of unlessMissing(() => readdirSync(folder.deliveries)) ?? []) {
      if (!storage.jobs.userOf(jobOf(name.split('+')[0] as JobId))) rmSync(join(folder.deliveries, name))
    }
  }

  /** All of one turn. One that a restart cut short goes first, as no other may write behind its half of an addition. */
  start(orders: Order[]): void {
    const hasBegun = (order: Order): number => Number(existsSync(this.#journalOf(order)))
    for (const order of orders.toSorted((a, b) => hasBegun(b) - hasBegun(a))) {
      const { account = '' } = deliveryRightsOf(this.#site, order.user)
      const isIdle = !this.#queues.has(account)
      append(this.#queues, account, order)
      if (isIdle) void this.#work(account)
    }
  }

  /** The next core orders them again. */
  abortAll(): void {
    this.#queues.clear()
    for (const account of this.#writers.keys()) this.#stopWriter(account)
  }

  async #work(account: string): Promise<void> {
    const queue = this.#queues.get(account) ?? []
    const isWanted = (): boolean => this.#queues.get(account) === queue
    clearTimeout(this.#writers.get(account)?.idle)
    for (let order = queue[0]; order; queue.shift(), order = queue[0]) {
      const { job, task } = order
      const end: Pick<Event & { type: 'delivered' }, 'notice' | 'failure'> = await this.#deliver(
        order,
        account,
        isWanted,
      ).catch((error) => ({ failure: errorMessage(error) }))
      if (!isWanted()) return
      if (end.failure !== undefined) this.#stopWriter(account)
      try {
        await this.#site.driver.commit({ type: 'delivered', job, task, ...end })
        if (end.failure === undefined) rmSync(this.#journalOf(order), { force: true })
      } catch (error) {
        // The core is booted again, and that aborts this queue. Until then nothing may overtake this order.
        return this.#site.log.warn({ err: error, job }, 'cannot record a delivery')
      }
      if (!isWanted()) return
    }
    this.#queues.delete(account)
    const kept = this.#writers.get(account)
    if (kept) kept.idle = setTimeout(() => this.#stopWriter(account), IDLE_MS)
  }

  async #deliver(order: Order, account: string, isWanted: () => boolean): Promise<{ notice?: string }> {
    const { job, task, result: position, user, spec, inputs } = order
    const { storage, folder } = this.#site
    // A user who was removed is told from a later one of that name, and an account may have been taken away.
    if (storage.jobs.userOf(jobOf(job)) !== user) throw new Error('the job or its user was removed')
    const { refusal, account: allowed = '' } = deliveryRightsOf(this.#site, user)
    if (refusal || allowed !== account) throw new Error(refusal ?? 'your Unix account has changed')
    if (!this.#writers.has(account)) {
      const found = account ? await usableAccount(account) : undefined
      if (isWanted())
        this.#writers.set(account, { writer: new Writer(folder.blobs, found), home: found?.home ?? homedir() })
    }
    const kept = isWanted() ? this.#writers.get(account) : undefined
    const result = storage.jobs.results(job, task).find((each) => each.position === position)
    if (!kept || !result) throw new Error('the job was deleted, or the node is stopping')
    const outputs = treeOf(result.outcome)
    const { notice, isPartial } = await kept.writer.deliver(
      {
        jobId: jobOf(job),
        ...placesOf(spec, kept.home),
        outputs,
        originals: originalsOf(outputs, ...inputs),
      },
      journalIn(this.#journalOf(order)),
    )
    // A batch script's logs are among its outputs.
    const parts = spec.batchScript ? (['outputs', 'stdout', 'stderr'] as const) : (['outputs'] as const)
    if (!isPartial) storage.write(() => parts.map((part) => storage.fetched.mark(result, part)))
    return { notice }
  }

  #stopWriter(account: string): void {
    const kept = this.#writers.get(account)
    clearTimeout(kept?.idle)
    kept?.writer.stop()
    this.#writers.delete(account)
  }

  #journalOf({ job, task, result }: Order): string {
    return join(this.#site.folder.deliveries, `${job}+${task}+${result}`)
  }
}

async function usableAccount(name: string): Promise<Account> {
  const account = await findAccount(name)
  if (!account || account.uid === 0) throw new Error(`the account ${name} is missing, or is root`)
  return account
}
