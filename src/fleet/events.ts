/** How the fleet responds to a boot, to its owner's commands, and to what happens on its instances. */

import type { WorkerId } from '../../protocols/ids.ts'
import type { Outcome } from '../../protocols/outcome.ts'
import type { Result } from '../../protocols/rpc.ts'
import type { AttemptView } from '../host/fleet-access.ts'
import type { Snapshot } from '../model/effects.ts'
import type { InstanceRecord } from '../model/records/fleet.ts'
import type { JobRecord } from '../model/records/home.ts'
import { HOUR_MS } from '../policy/burst/billing.ts'
import { timesFitting } from '../policy/estimates/room.ts'
import { confirmSpending, instanceCostUsd, monthUsd, shareCost } from './budget/ledger.ts'
import { KEY_PREFIX, relaunchLater, terminate } from './instances/instance-states.ts'
import { block, deathNotice, pauseOf, SPENDING_HELD } from './instances/market.ts'
import { quoteJob } from './planning/quotes.ts'
import { replanAfterFinding, replanAfterLoss, reviewSoon, startPlanning } from './planning/reviews.ts'
import { quoteWorkflow } from './planning/workflow-quotes.ts'
import { classOf, type Fleet, groupOf, workByWorker } from './state/fleet.ts'

export function bootFleet(fleet: Fleet, snapshot: Snapshot): void {
  fleet.record = snapshot.fleet ?? fleet.record
  for (const account of snapshot.accounts) fleet.accounts.set(account.name, account)
  for (const record of snapshot.instances) {
    const instance = { record, inDoubt: record.phase === 'launching', predatesBoot: true }
    fleet.instances.set(record.request.key, instance)
    if (record.phase === 'launching') relaunchLater(fleet, instance)
  }
  // After a restore, attempts are as old as the backup, and instances are up to date.
  for (const [key, attempts] of workByWorker(fleet)) {
    const wasRented = attempts.some(({ record: { state } }) => 'rented' in state && state.rented)
    if (wasRented && key.startsWith(KEY_PREFIX) && !fleet.instances.has(key))
      fleet.host.loseWorker(key, 'its instance ended')
  }
  for (const job of fleet.home.view.jobs.values()) if (job.unfinished > 0) startPlanning(fleet, job)
}

export function onLeaving(fleet: Fleet, worker: WorkerId): void {
  const instance = fleet.instances.get(worker)
  if (!instance) return
  instance.leaving = true
  fleet.needsMaintenance = true
  block(fleet, instance.record.request, { result: 'no-capacity', message: 'interrupted' })
  replanAfterLoss(fleet, instance, 'is being taken back by the provider')
  reviewSoon(fleet)
}

/** Call before the host ends the attempt. */
export function noteEnd(fleet: Fleet, attempt: AttemptView, { result, ranMs = 0 }: Outcome): void {
  const { record, placement } = attempt
  const job = placement.isGuest ? undefined : fleet.home.view.jobs.get(placement.record.job)
  if (!('worker' in record.state)) return
  const instance = fleet.instances.get(record.state.worker)
  const pool = fleet.host.view.pools.get(record.state.worker)
  if (instance) {
    fleet.needsMaintenance = true
    fleet.home.markRented(record)
  }
  if (job && instance && pool && instance.record.job !== job.submitted.record.id) {
    const wholeUsd = (instance.record.request.usdPerHour * ranMs) / HOUR_MS
    shareCost(fleet, instance, job, wholeUsd / timesFitting(placement.need, pool.capacity))
  }
  const group = job && groupOf(fleet, job)
  if (!group || result !== 'succeeded') return
  const type = classOf(fleet, record.state.worker)
  const alike = [...fleet.host.view.pools.values()].filter(({ worker }) => classOf(fleet, worker) === type)
  const occupied = alike.reduce((sum, { occupants }) => sum + occupants.length, 0)
  const width = Math.min(job.inFlight, occupied)
  const finding = fleet.home.learnOnMachine(
    job,
    type,
    (ranMs + (record.task.resumes?.usedMs ?? 0)) / job.sizeOf(record.task.task),
    width,
  )
  if (finding) replanAfterFinding(fleet, group, job, type, finding)
}

export function quote(fleet: Fleet, ticket: number, record: JobRecord): void {
  const ask = record.spec.steps ? quoteWorkflow : quoteJob
  ask(fleet, record, (quote) => fleet.context.effects.actions.push({ type: 'quoted', ticket, quote }))
}

export function stopCloud(fleet: Fleet): void {
  fleet.change({ stopped: true })
  for (const instance of fleet.instances.values()) terminate(fleet, instance, 'the cloud was stopped')
}

export function resumeCloud(fleet: Fleet, spentUsd = 0): void {
  confirmSpending(fleet, spentUsd)
  fleet.change({ stopped: undefined, unconfirmed: undefined, launchFailure: undefined, neverJoined: 0 })
  fleet.objection = undefined
  fleet.blocked.clear()
  fleet.quotas.clear()
  fleet.systems.clear()
  reviewSoon(fleet)
}

/** What keeps the fleet from renting until the owner acts. */
export function warningsOf({ record, context }: Fleet): string[] {
  if (!context.settings.cloud) return []
  return [
    ...(record.unconfirmed ? [SPENDING_HELD] : []),
    ...(record.launchFailure ? [deathNotice(record.launchFailure)] : []),
  ]
}

export type CloudView = Omit<Result<'cloud.status'>, 'instances' | 'refused'> & {
  instances: { record: InstanceRecord; costUsd: number }[]
}

/** With the instances that have not ended. */
export function viewOf(fleet: Fleet): CloudView {
  return {
    instances: [...fleet.instances.values()].map((instance) => ({
      record: instance.record,
      costUsd: instanceCostUsd(fleet, instance),
    })),
    ...monthUsd(fleet),
    monthlyBudgetUsd: fleet.context.settings.cloud?.monthlyBudgetUsd ?? 0,
    paused: pauseOf(fleet) ?? null,
  }
}
