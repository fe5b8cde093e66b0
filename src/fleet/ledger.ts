/**
 * Money. Spent plus committed never passes a cap: a lease is committed whole before it is given, an instance cannot
 * outlive its lease, and what it did not use is released only once the provider says that it has terminated.
 */
import { LEASE_MARGIN_SECONDS } from '../../protocols/cloud.ts'
import type { JobId } from '../../protocols/ids.ts'
import { costUsd, HOUR_MS } from '../burst/billing.ts'
import type { Job } from '../home/job.ts'
import type { Charge, InstanceRecord } from './records.ts'
import type { Fleet, Instance } from './state.ts'

/** Keeps sums of floating-point cents on the safe side. */
const ROUNDING_USD = 1e-9

export const jobAccount = (job: JobId): string => `job ${job}`

function monthAccount({ context }: Fleet, user?: string): string {
  return `month ${context.settings.cloud?.monthOf(context.nowMs)}${user === undefined ? '' : ` ${user}`}`
}

const spentUsd = (fleet: Fleet, account: string): number => fleet.accounts.get(account)?.spentUsd ?? 0
const total = (charges: Charge[]): number => charges.reduce((sum, { usd }) => sum + usd, 0)
const liveCharges = (fleet: Fleet): Charge[] => [...fleet.instances.values()].flatMap(({ record }) => record.charges)

/** The most that the job could commit now, within its own cap, its user's and the site's. */
export function availableUsd(fleet: Fleet, job: Job): { usd: number; cap: 'job' | 'user' | 'site' } {
  const { id, user, spec } = job.whole.record
  const { cloud } = fleet.context.settings
  const live = liveCharges(fleet)
  const left = (capUsd: number | undefined, account: string, charges: Charge[]): number =>
    Math.max(0, (capUsd ?? 0) - spentUsd(fleet, account) - total(charges) - ROUNDING_USD)
  const caps = [
    {
      cap: 'job',
      usd: left(
        spec.budgetUsd,
        jobAccount(id),
        live.filter((charge) => charge.job === id),
      ),
    },
    { cap: 'site', usd: left(cloud?.monthlyBudgetUsd, monthAccount(fleet), live) },
    {
      cap: 'user',
      usd: left(
        cloud?.userBudgetUsd(user),
        monthAccount(fleet, user),
        live.filter((charge) => charge.user === user),
      ),
    },
  ] as const
  return caps.reduce((least, cap) => (cap.usd < least.usd ? cap : least))
}

type Terms = Pick<InstanceRecord, 'billing' | 'charges'> & { request: { usdPerHour: number } }

/** The longest lease that the instance's charges and this much more would pay for. */
export function affordedSeconds({ billing, charges, request }: Terms, moreUsd: number): number {
  const seconds = ((total(charges) + moreUsd + ROUNDING_USD / 2) * HOUR_MS) / 1000 / request.usdPerHour
  const billed = billing.periodSeconds * Math.floor(seconds / billing.periodSeconds)
  return billed < billing.minimumSeconds ? 0 : billed - LEASE_MARGIN_SECONDS
}

/** Lengthens the lease toward `seconds`, at the job's cost, as far as `limitUsd` and the caps allow. */
export function extendLease(
  fleet: Fleet,
  record: InstanceRecord,
  job: Job,
  seconds: number,
  limitUsd = Infinity,
): boolean {
  const wantedUsd = leaseUsd(record, seconds) - total(record.charges)
  const granted = affordedSeconds(record, Math.min(wantedUsd, limitUsd, availableUsd(fleet, job).usd))
  if (granted <= record.leaseSeconds) return false
  const usd = leaseUsd(record, granted) - total(record.charges)
  const last = record.charges.at(-1)
  if (last?.job === job.whole.record.id) last.usd += usd
  else record.charges.push({ job: job.whole.record.id, user: job.record.user, usd })
  record.leaseSeconds = granted
  return true
}

function leaseUsd({ billing, request }: InstanceRecord, seconds: number): number {
  return costUsd(billing, request.usdPerHour, 1000 * (seconds + LEASE_MARGIN_SECONDS))
}

/** A job that ran on another's instance takes over its part of the cost, as far as its own caps allow. */
export function shareCost(fleet: Fleet, instance: Instance, job: Job, usd: number): void {
  const { id, user } = job.whole.record
  const { record } = instance
  let leftUsd = Math.min(usd, availableUsd(fleet, job).usd)
  if (leftUsd <= 0) return
  // Its share goes before the launcher's charges. What it paid for renewals stays behind them, and may never be used.
  const shares = record.charges.slice(
    0,
    record.charges.findIndex((charge) => charge.job === record.job),
  )
  const own = shares.find((charge) => charge.job === id) ?? { job: id, user, usd: 0 }
  for (const charge of record.charges.filter((other) => other.job === record.job)) {
    const movedUsd = Math.min(leftUsd, charge.usd)
    charge.usd -= movedUsd
    own.usd += movedUsd
    leftUsd -= movedUsd
  }
  record.charges = [own, ...record.charges.filter((charge) => charge !== own)]
  fleet.store(instance)
}

/** What the instance has cost by this age, as parts of its charges. */
function usedCharges({ billing, request, charges }: InstanceRecord, ageMs: number): Charge[] {
  let leftUsd = ageMs === 0 ? 0 : costUsd(billing, request.usdPerHour, ageMs)
  return charges.map((charge) => {
    const usd = Math.min(leftUsd, charge.usd)
    leftUsd -= usd
    return { ...charge, usd }
  })
}

/** Books what it used, and releases the rest. An age of 0 is one that never existed; Infinity, one whose end was not seen. */
export function settle(fleet: Fleet, { record }: Instance, ageMs: number): void {
  const book = (name: string, usd: number): void => {
    if (usd === 0) return
    const account = fleet.accounts.get(name) ?? { name, spentUsd: 0 }
    account.spentUsd += usd
    fleet.accounts.set(name, account)
    fleet.context.effects.write({ kind: 'account', record: account })
  }
  const used = usedCharges(record, ageMs)
  for (const { job, user, usd } of used) {
    book(jobAccount(job), usd)
    book(monthAccount(fleet, user), usd)
  }
  // An orphan was charged to nobody that this site remembers, but the site has paid for it.
  const orphanMs = ageMs < Infinity ? ageMs : fleet.context.nowMs - record.launchedMs
  record.costUsd = record.job ? total(used) : costUsd(record.billing, record.request.usdPerHour, orphanMs)
  book(monthAccount(fleet), record.costUsd)
}

function accrued(fleet: Fleet, { record }: Instance): Charge[] {
  return usedCharges(record, record.id ? (record.usedMs ?? Math.max(1, fleet.context.nowMs - record.launchedMs)) : 0)
}

export function instanceCostUsd(fleet: Fleet, instance: Instance): number {
  return total(accrued(fleet, instance))
}

export function jobCostUsd(fleet: Fleet, job: JobId): number {
  const running = [...fleet.instances.values()].flatMap((instance) => accrued(fleet, instance))
  return spentUsd(fleet, jobAccount(job)) + total(running.filter((charge) => charge.job === job))
}

export function monthUsd(fleet: Fleet): { spentUsd: number; committedUsd: number } {
  const runningUsd = total([...fleet.instances.values()].flatMap((instance) => accrued(fleet, instance)))
  return {
    spentUsd: spentUsd(fleet, monthAccount(fleet)) + runningUsd,
    committedUsd: total(liveCharges(fleet)) - runningUsd,
  }
}
