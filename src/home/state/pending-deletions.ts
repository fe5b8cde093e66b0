/** Tells each host of a deleted job to delete what it holds, until it has said that it did. */
import type { JobId, Member, SiteId } from '../../../protocols/ids.ts'
import type { Context } from '../../context/context.ts'
import type { Timer } from '../../model/collections/agenda.ts'
import { getOrAdd } from '../../model/collections/multimap.ts'
import { pages } from '../../model/collections/paging.ts'
import type { DeletionRecord } from '../../model/records/home.ts'

const DAY_MS = 86_400_000
/** A host that is not connected is called ever more seldom, and then left to call by itself. */
const CALLS = { firstMs: 15_000, lastMs: DAY_MS }
/** By then a host has dropped a guest's files by itself, or does so as soon as it runs. */
const KEPT_MS = 30 * DAY_MS

export class PendingDeletions {
  readonly #context: Context
  readonly #byHost = new Map<SiteId, Map<JobId, DeletionRecord>>()
  readonly #calls = new Map<SiteId, Timer>()

  constructor(context: Context) {
    this.#context = context
  }

  load(records: DeletionRecord[]): void {
    for (const record of records) this.#remember(record)
    for (const host of this.#byHost.keys()) this.#callLater(host, CALLS.firstMs)
  }

  add(host: SiteId, job: JobId): void {
    const { effects, nowMs } = this.#context
    this.#dropStale(host)
    const record = { host, job, sinceMs: nowMs }
    this.#remember(record)
    effects.write({ kind: 'deletion', record })
    effects.send(host, { type: 'delete', jobs: [job] })
    this.#callLater(host, CALLS.firstMs)
  }

  onDeleted({ id }: Member, jobs: JobId[]): void {
    for (const job of jobs) this.#drop(id, job)
  }

  /** Whenever a message to the host may have been lost. */
  repeat(host: SiteId): void {
    for (const jobs of pages(this.#byHost.get(host)?.keys() ?? []))
      this.#context.effects.send(host, { type: 'delete', jobs })
  }

  /** The hosts that have yet to confirm it. */
  awaitedFor(job: JobId): SiteId[] {
    return [...this.#byHost].flatMap(([host, jobs]) => (jobs.has(job) ? [host] : []))
  }

  #remember(record: DeletionRecord): void {
    getOrAdd(this.#byHost, record.host, () => new Map()).set(record.job, record)
  }

  #drop(host: SiteId, job: JobId): void {
    const jobs = this.#byHost.get(host)
    const record = jobs?.get(job)
    if (!jobs || !record) return
    jobs.delete(job)
    this.#context.effects.write({ kind: 'delete-deletion', record })
    if (jobs.size > 0) return
    this.#byHost.delete(host)
    this.#calls.get(host)?.cancel()
  }

  /** The oldest come first. */
  #dropStale(host: SiteId): void {
    for (const { job, sinceMs } of this.#byHost.get(host)?.values() ?? []) {
      if (this.#context.nowMs - sinceMs < KEPT_MS) return
      this.#drop(host, job)
    }
  }

  #callLater(host: SiteId, delayMs: number): void {
    this.#calls.get(host)?.cancel()
    const call = (): void => {
      this.repeat(host)
      if (delayMs < CALLS.lastMs) this.#callLater(host, 2 * delayMs)
    }
    this.#calls.set(host, this.#context.after(delayMs, call))
  }
}
