/** What a job would take and cost, from one round of real offers. Nothing is stored, assigned or spent. */

import type { Shape } from '../../../protocols/peer.ts'
import type { Result } from '../../../protocols/rpc.ts'
import { permits } from '../../context/neighbours.ts'
import { type JobView, PlainJob } from '../../home/state/job.ts'
import type { JobRecord } from '../../model/records/home.ts'
import { capacityBy, finishMs, newSlots } from '../../policy/burst/capacity.ts'
import { cheapestInTime, commitmentUsd, soonest } from '../../policy/burst/purchases.ts'
import type { Purchase, Situation, Slots } from '../../policy/burst/situation.ts'
import type { Bid } from '../../policy/casa/assign.ts'
import { expectedRunMs } from '../../policy/estimates/run-time.ts'
import { optionsFor } from '../instances/market.ts'
import { type Fleet, groupFor } from '../state/fleet.ts'
import { survey } from './survey.ts'

const ANY_BUDGET_USD = Number.MAX_SAFE_INTEGER

export type Quote = Result<'job.plan'>
export type Choice = Quote['choices'][number]

export function quoteJob(fleet: Fleet, record: JobRecord, answer: (quote: Quote) => void): void {
  const job = new PlainJob(record, fleet.home.view.runTimes)
  gatherBids(fleet, job, job.list.count, (bids) => answer(quoteFor(fleet, job, bids)))
}

/** Where their run times come from. If that differs among them, it is the least reliable source. */
export function timeSourceOf(shapes: Shape[]): Quote['taskTimeFrom'] {
  const unlearnt = shapes.filter(({ expectedMs }) => expectedMs === undefined)
  if (unlearnt.length === 0) return 'history'
  return unlearnt.every(({ limitMs }) => limitMs !== undefined) ? 'limit' : 'guess'
}

export function gatherBids(fleet: Fleet, job: JobView, count: number, onBids: (bids: Bid[]) => void): void {
  const { self, neighbours } = fleet.context
  const filter = job.sites(self)
  const sites = neighbours.permittedBy(filter).map(({ id }) => id)
  if (permits(filter, self.name)) sites.push(self.id)
  if (sites.length === 0) return void fleet.context.after(0, () => onBids([]))
  const shape = { ...job.shape, tenancy: undefined, renter: undefined }
  fleet.rounds.ask(sites, { type: 'request', shape, count }, ({ bids }) => onBids(bids))
}

function quoteFor(fleet: Fleet, job: JobView, bids: Bid[]): Quote {
  const { shape, list } = job
  const runMs = expectedRunMs(shape)
  const estimate = { runMs, deviationMs: runMs / 10 }
  const grid = bids.map(({ offer }): Slots => {
    let left = offer.slots
    const free = offer.waves.map(({ count, startMs }) => {
      const taken = Math.min(count, left)
      left -= taken
      return { count: taken, atMs: startMs, deviationMs: 0 }
    })
    return { ...estimate, free: free.filter(({ count }) => count > 0), untilMs: Infinity }
  })
  const options = optionsFor(fleet, job, ({ speed }) => fleet.context.settings.burst.scale(estimate, speed))
  const situation: Situation = { ...survey(fleet, groupFor(job), 0), grid, options, rented: [] }
  const { deadlineMs, availableUsd } = situation
  const shortfall = list.count - grid.reduce((sum, slots) => sum + capacityBy(deadlineMs ?? 0, slots).mean, 0)
  const fastest = soonest(situation, grid, ANY_BUDGET_USD)
  const partOfFastest = ({ option, count }: Purchase, part: number): Purchase | undefined =>
    soonest({ ...situation, availableInstances: Math.ceil(count / part), options: [option] }, grid, ANY_BUDGET_USD)
  const purchases = [
    deadlineMs !== undefined && shortfall > 0.1 ? cheapestInTime(situation, shortfall, deadlineMs) : undefined,
    soonest(situation, grid, availableUsd),
    ...(fastest ? [partOfFastest(fastest, 8), partOfFastest(fastest, 3), fastest] : []),
  ].filter((purchase) => purchase !== undefined)
  const distinct = new Map(purchases.map((purchase) => [`${purchase.option.type.name} ${purchase.count}`, purchase]))

  const slotsOf = ({ option, count, forMs }: Purchase): Slots => ({
    ...newSlots(option, count, situation.bootMs),
    // Rounding must not cost it the wave that ends just then.
    untilMs: grid.length > 0 ? forMs + 1 : Infinity,
  })
  const choice = (purchase?: Purchase): Choice => {
    const rented = purchase ? [slotsOf(purchase)] : []
    const endMs = Math.max(finishMs([...grid, ...rented], list.count), runMs * Math.ceil(list.count / list.maxParallel))
    return {
      instances: purchase ? { type: purchase.option.type.name, count: purchase.count } : null,
      finishSeconds: endMs < Infinity ? endMs / 1000 : null,
      costUsd: purchase?.costUsd ?? 0,
      meetsDeadline: deadlineMs === undefined ? null : endMs <= deadlineMs,
      withinBudget: !purchase || commitmentUsd(situation, purchase) <= availableUsd,
    }
  }
  const rentals = [...distinct.values()].map(choice)
  const isBeaten = ({ finishSeconds, costUsd }: Choice): boolean =>
    rentals.some((other) => other.costUsd <= costUsd && (other.finishSeconds ?? Infinity) < (finishSeconds ?? Infinity))
  const choices = [choice(), ...rentals.filter((rental) => !isBeaten(rental))]
  return {
    taskCount: list.count,
    taskSeconds: runMs / 1000,
    taskTimeFrom: timeSourceOf([shape]),
    choices: choices.sort((a, b) => (b.finishSeconds ?? Number.MAX_VALUE) - (a.finishSeconds ?? Number.MAX_VALUE)),
  }
}
