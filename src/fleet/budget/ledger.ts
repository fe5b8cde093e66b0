/**
 * Money. Spent plus committed never passes a cap: a lease is committed whole before it is given, an instance ends
 * with its lease, and what it did not use is released only once the provider says that it has terminated.
 */

import { LEASE_MARGIN_SECONDS } from '../../../protocols/cloud.ts'
import type { JobId } from '../../../protocols/ids.ts'
import type { JobView } from '../../home/state/job.ts'
import type { AttemptView } from '../../host/fleet-access.ts'
import { getOrAdd } from '../../model/collections/multimap.ts'
import type { ReadOnly } from '../../model/read-only.ts'
import type { Charge, InstanceRecord } from '../../model/records/fleet.ts'
import type { OnWorker } from '../../model/records/host.ts'
import { costUsd, HOUR_MS } from '../../policy/burst/billing.ts'
import { expectedRunMs } from '../../policy/estimates/run-time.ts'
import type { Fleet, Instance } from '../state/fleet.ts'
import { FLEET_RULES } from '../state/rules.ts'

/** Keeps sums of floating-point cents on the safe side. */
const ROUNDING_USD = 1e-9

const jobAccount = (job: JobId): string => `job ${job}`

function monthAccount({ context }: Fleet, user?: string): string {
  return `month ${context.settings.cloud?.monthOf(context.nowMs)}${user === undefined ? '' : ` ${user}`}`
}

const spentUsd = (fleet: Fleet, account: string): number => fleet.accounts.get(account)?.spentUsd ?? 0
const total = (charges: readonly Charge[]): number => charges.reduce((sum, { usd }) => sum + usd, 0)
const ofAll = (fleet: Fleet, chargesOf: (record: InstanceRecord) => Charge[]): Charge[] =>
  [...fleet.instances.values()].flatMap(({ record }) => chargesOf(record))

function leftUsd(fleet: Fleet, capUsd: number | undefined, account: string, charges: Charge[]): number {
  return Math.max(0, (capUsd ?? 0) - spentUsd(fleet, account) - total(charges) - ROUNDING_USD)
}

/** The most that the job could commit now, within its own cap, its user's and the site's. With no job, the site's. */
export function availableUsd(fleet: Fleet, job: JobView | undefined): { usd: number; cap: 'job' | 'user' | 'site' } {
  const { cloud } = fleet.context.settings
  const monthly = ofAll(fleet, (record) => inThisMonth(fleet, record, record.charges))
  const siteCapUsd = fleet.record.unconfirmed ? 0 : cloud?.monthlyBudgetUsd
  const site = { cap: 'site', usd: leftUsd(fleet, siteCapUsd, monthAccount(fleet), monthly) } as const
  if (!job) return site
  const { id, user, spec } = job.submitted.record
  const ofJob = ofAll(fleet, ({ charges }) => charges).filter((charge) => charge.job === id)
  const ofUser = monthly.filter((charge) => charge.user === user)
  const caps = [
    { cap: 'job', usd: leftUsd(fleet, spec.budgetUsd, jobAccount(id), ofJob) },
    site,
    { cap: 'user', usd: leftUsd(fleet, cloud?.userBudgetUsd(user), monthAccount(fleet, user), ofUser) },
  ] as const
  return caps.reduce((least, cap) => (cap.usd < least.usd ? cap : least))
}

/** `parts` are of the instance's charges. What it surely used of them in earlier months counted against those. */
function inThisMonth({ context }: Fleet, record: InstanceRecord, parts: Charge[]): Charge[] {
  const startMs = context.settings.cloud?.monthStartMs?.(context.nowMs) ?? -Infinity
  const earlierMs = startMs - record.launchedMs - 1000 * LEASE_MARGIN_SECONDS
  // Until a listing has shown it past pending, it may have been launched long after it was asked for.
  if (earlierMs <= 0 || record.state === 'pending') return parts
  const earlier = usedCharges(record, earlierMs)
  return parts.map((part, at) => ({ ...part, usd: Math.max(0, part.usd - (earlier[at]?.usd ?? 0)) }))
}

type Terms = Pick<InstanceRecord, 'billing' | 'charges'> & { request: { usdPerHour: number } }

/** The longest lease that the instance's charges and this much more would pay for. */
export function affordedSeconds({ billing, charges, request }: Terms, moreUsd: number): number {
  const seconds = ((total(charges) + moreUsd + ROUNDING_USD / 2) * HOUR_MS) / 1000 / request.usdPerHour
  const billed = billing.periodSeconds * Math.floor(seconds / billing.periodSeconds)
  return billed < billing.minimumSeconds ? 0 : billed - LEASE_MARGIN_SECONDS
}

/** Lengthens the lease toward `seconds`, at the job's cost or else the site's, as far as `limitUsd` and the caps allow. */
export function extendLease(
  fleet: Fleet,
  record: InstanceRecord,
  job: JobView | undefined,
  seconds: number,
  limitUsd = Infinity,
): boolean {
  const wantedUsd = leaseUsd(record, seconds) - total(record.charges)
  const granted = affordedSeconds(record, Math.min(wantedUsd, limitUsd, availableUsd(fleet, job).usd))
  if (granted <= record.leaseSeconds) return false
  const usd = leaseUsd(record, granted) - total(record.charges)
  const last = record.charges.at(-1)
  if (last && last.job === job?.submitted.record.id) last.usd += usd
  else record.charges.push({ job: job?.submitted.record.id, user: job?.record.user, usd })
  record.leaseSeconds = granted
  return true
}

export function isPaidFor(record: ReadOnly<InstanceRecord>): boolean {
  return leaseUsd(record, record.leaseSeconds) <= total(record.charges) + ROUNDING_USD
}

function leaseUsd({ billing, request }: ReadOnly<InstanceRecord>, seconds: number): number {
  return costUsd(billing, request.usdPerHour, 1000 * (seconds + LEASE_MARGIN_SECONDS))
}

/** An instance that froze while its node was away has outlived its lease. The site's month pays for the excess. */
export function chargeOverrun(fleet: Fleet, instance: Instance, ageMs: number): void {
  const { billing, request, charges } = instance.record
  const last = charges.at(-1)
  const usd = costUsd(billing, request.usdPerHour, ageMs) - total(charges)
  // An orphan has no charges, and is booked whole when it ends.
  if (!last || usd <= ROUNDING_USD) return
  if (last.job === undefined) last.usd += usd
  else charges.push({ usd })
  fleet.store(instance)
}

/** The job takes over what is left of the lease of an instance that the site kept ready, if its caps allow all of it. */
export function takeOverLease(fleet: Fleet, record: InstanceRecord, job: JobView): boolean {
  const { id, user } = job.submitted.record
  const leasedUsd = total(record.charges)
  const usd = leasedUsd - (record.request.usdPerHour * (fleet.context.nowMs - record.launchedMs)) / HOUR_MS
  if (usd <= 0 || usd > availableUsd(fleet, job).usd) return false
  record.job = id
  record.charges = [{ usd: leasedUsd - usd }, { job: id, user, usd }]
  return true
}

/** A job that ran on another's instance takes over its part of the cost, as far as its own caps allow. */
export function shareCost(fleet: Fleet, instance: Instance, job: JobView, usd: number): void {
  const { id, user } = job.submitted.record
  const { charges, job: launcher } = instance.record
  let owedUsd = Math.min(usd, availableUsd(fleet, job).usd)
  if (owedUsd <= 0) return
  // Its share goes before the launcher's charges. What it paid for renewals stays behind them, and may never be used.
  const first = charges.findIndex((charge) => charge.job === launcher)
  const own = charges.slice(0, first).find((charge) => charge.job === id) ?? { job: id, user, usd: 0 }
  if (!charges.includes(own)) charges.splice(first, 0, own)
  for (const charge of charges.filter((other) => other.job === launcher)) {
    const movedUsd = Math.min(owedUsd, charge.usd)
    charge.usd -= movedUsd
    own.usd += movedUsd
    owedUsd -= movedUsd
  }
  fleet.store(instance)
}

/** What the instance has cost by this age, as parts of its charges. */
function usedCharges({ billing, request, charges }: InstanceRecord, ageMs: number): Charge[] {
  let owedUsd = ageMs === 0 ? 0 : costUsd(billing, request.usdPerHour, ageMs)
  return charges.map((charge) => {
    const usd = Math.min(owedUsd, charge.usd)
    owedUsd -= usd
    return { ...charge, usd }
  })
}

/** Books what it used, and releases the rest. An age of 0 is one that never existed; Infinity, one whose end was not seen. */
export function settle(fleet: Fleet, { record }: Instance, ageMs: number): void {
  const used = usedCharges(record, ageMs)
  const monthly = inThisMonth(fleet, record, used)
  for (const { job, usd } of used) if (job) book(fleet, jobAccount(job), usd)
  for (const { user, usd } of monthly) if (user !== undefined) book(fleet, monthAccount(fleet, user), usd)
  // An orphan was charged to nobody that this site remembers, but the site has paid for it.
  const orphanMs = ageMs < Infinity ? ageMs : fleet.context.nowMs - record.launchedMs
  const orphanUsd = record.charges.length > 0 ? 0 : costUsd(record.billing, record.request.usdPerHour, orphanMs)
  record.costUsd = total(used) + orphanUsd
  book(fleet, monthAccount(fleet), total(monthly) + orphanUsd)
}

/** Raises the site's month to what its owner says that it has cost. It never lowers it. */
export function confirmSpending(fleet: Fleet, usd: number): void {
  book(fleet, monthAccount(fleet), Math.max(0, usd - monthUsd(fleet).spentUsd))
}

function book(fleet: Fleet, name: string, usd: number): void {
  if (usd === 0) return
  const account = getOrAdd(fleet.accounts, name, () => ({ name, spentUsd: 0 }))
  account.spentUsd += usd
  fleet.context.effects.write({ kind: 'account', record: account })
}

function accrued({ context }: Fleet, record: InstanceRecord): Charge[] {
  return usedCharges(record, record.id ? (record.usedMs ?? Math.max(1, context.nowMs - record.launchedMs)) : 0)
}

export function instanceCostUsd(fleet: Fleet, { record }: Instance): number {
  return total(accrued(fleet, record))
}

export function jobCostUsd(fleet: Fleet, job: JobId): number {
  const running = ofAll(fleet, (record) => accrued(fleet, record))
  return spentUsd(fleet, jobAccount(job)) + total(running.filter((charge) => charge.job === job))
}

export function monthUsd(fleet: Fleet): { spentUsd: number; committedUsd: number } {
  const runningUsd = total(ofAll(fleet, (record) => inThisMonth(fleet, record, accrued(fleet, record))))
  const leasedUsd = total(ofAll(fleet, (record) => inThisMonth(fleet, record, record.charges)))
  return { spentUsd: spentUsd(fleet, monthAccount(fleet)) + runningUsd, committedUsd: leasedUsd - runningUsd }
}

/** The end of the billing period in which the instance's present work ends. */
export function paidUntilMs(fleet: Fleet, { record }: Instance, attempts: AttemptView[]): number {
  const { nowMs } = fleet.context
  const periodMs = 1000 * record.billing.periodSeconds
  if (periodMs <= FLEET_RULES.beforePeriodEndsMs) return nowMs
  const busyUntilMs = attempts.reduce((latest, attempt) => Math.max(latest, plannedEndMs(attempt)), nowMs)
  const periods = Math.max(1, Math.ceil((busyUntilMs - record.launchedMs) / periodMs))
  return record.launchedMs + periodMs * periods - FLEET_RULES.beforePeriodEndsMs
}

/** When the attempt was first expected to end. A task that runs late is no reason to count the next period as bought. */
export function plannedEndMs({ record, placement }: AttemptView): number {
  return (record.state as OnWorker).sinceMs + expectedRunMs(placement.shape)
}
