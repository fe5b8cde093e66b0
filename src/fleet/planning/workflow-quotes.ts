/**
 * What a workflow would take and cost. Each queue of its stages gets one round of real offers. It ends no sooner than
 * its longest path, in whole waves, nor than each queue's work over its slots. Instances are kept from start to end.
 */

import { type JobView, PlainJob, type WorkflowQueue } from '../../home/state/job.ts'
import { Workflow } from '../../home/state/workflow.ts'
import { append } from '../../model/collections/multimap.ts'
import { nameOf, type Stage } from '../../model/jobs/stages.ts'
import type { JobRecord } from '../../model/records/home.ts'
import { RULES } from '../../model/rules.ts'
import { costUsd } from '../../policy/burst/billing.ts'
import type { Option } from '../../policy/burst/situation.ts'
import { availableUsd } from '../budget/ledger.ts'
import { optionsFor, pauseOf } from '../instances/market.ts'
import type { Fleet } from '../state/fleet.ts'
import { type Choice, gatherBids, type Quote, timeSourceOf } from './quotes.ts'

const QUEUES_IN_TURN = 8

const TYPES_TRIED = 3

/** The steps of one queue, each as a job, and what is on offer to them. */
interface Supply {
  steps: JobView[]
  slots: number
  startMs: number
  options: Option[]
}

interface Step {
  job: JobView
  supply: Supply
  runMs: number
}

interface Rental {
  type: string
  usdPerHour: number
  count: number
}

export function quoteWorkflow(fleet: Fleet, record: JobRecord, answer: (quote: Quote) => void): void {
  const { runTimes } = fleet.home.view
  const workflow = new Workflow(record, runTimes)
  const steps = new Map<string, JobView>()
  const queues = new Map<WorkflowQueue, JobView[]>()
  for (const stage of workflow.stages) {
    if (steps.has(stage.step)) continue
    const job = new PlainJob(workflow.recordOf(stage, record.submittedMs), runTimes)
    steps.set(stage.step, job)
    append(queues, workflow.queueOf(job.record), job)
  }
  const unasked = [...queues.values()]
  const supplies: Supply[] = []
  const askNext = (): void => {
    const like = unasked.pop()
    if (!like) return
    const [job] = like as [JobView]
    gatherBids(fleet, job, workflow.unfinished, (bids) => {
      supplies.push({
        steps: like,
        slots: bids.reduce((sum, { offer }) => sum + offer.slots, 0),
        startMs: Math.min(...bids.map(({ offer }) => offer.waves[0]?.startMs ?? 0)),
        options: optionsFor(fleet, job, () => ({ runMs: 0, deviationMs: 0 })),
      })
      if (supplies.length === queues.size) answer(new Estimate(fleet, workflow, steps, supplies).quote())
      else askNext()
    })
  }
  // A site counts an open offer as work to come, so questions that are asked together make each other's answers late.
  const atOnce = Math.min(Math.ceil(queues.size / QUEUES_IN_TURN), RULES.openRounds)
  for (let open = 0; open < atOnce; open++) askNext()
}

class Estimate {
  readonly #fleet: Fleet
  readonly #workflow: Workflow
  readonly #supplies: Supply[]
  readonly #steps = new Map<string, Step>()

  constructor(fleet: Fleet, workflow: Workflow, steps: Map<string, JobView>, supplies: Supply[]) {
    this.#fleet = fleet
    this.#workflow = workflow
    this.#supplies = supplies
    const supplyOf = new Map(supplies.flatMap((supply) => supply.steps.map((job) => [job, supply] as const)))
    for (const stage of workflow.stages) {
      const job = steps.get(stage.step) as JobView
      if (!this.#steps.has(stage.step))
        this.#steps.set(stage.step, { job, supply: supplyOf.get(job) as Supply, runMs: workflow.expectedMs(stage) })
    }
  }

  quote(): Quote {
    const { stages, unfinished: taskCount } = this.#workflow
    const shapes = [...this.#steps.values()].map(({ job }) => job.shape)
    const workMs = stages.reduce((sum, { step, count }) => sum + count * (this.#steps.get(step)?.runMs ?? 0), 0)
    return {
      taskCount,
      taskSeconds: workMs / taskCount / 1000,
      taskTimeFrom: timeSourceOf(shapes),
      criticalPath: this.#criticalPath().map(nameOf),
      choices: this.#choices(),
    }
  }

  #criticalPath(): Stage[] {
    const longest = (stages: Stage[]): Stage | undefined =>
      stages.reduce<Stage | undefined>(
        (best, stage) => (best && this.#workflow.pathMs(best) >= this.#workflow.pathMs(stage) ? best : stage),
        undefined,
      )
    const path: Stage[] = []
    for (let next = longest(this.#workflow.stages); next; next = longest([...next.dependents, ...next.followers])) {
      path.push(next)
    }
    return path
  }

  /** The federation alone, then the cheapest gain, the cheapest in time, the soonest in budget, and the soonest. */
  #choices(): Choice[] {
    const alone = this.#choice()
    const gains: Choice[] = []
    const rentals = this.#rentals().map((rental) => this.#choice(rental))
    for (const rental of rentals.sort((a, b) => a.costUsd - b.costUsd)) {
      if ((rental.finishSeconds ?? Infinity) < ((gains.at(-1) ?? alone).finishSeconds ?? Infinity)) gains.push(rental)
    }
    const shown = [gains[0], gains.find((each) => each.meetsDeadline), gains.findLast((each) => each.withinBudget)]
    return [alone, ...gains.filter((each) => shown.includes(each) || each === gains.at(-1))]
  }

  /** Of each queue's cheapest types, ever twice as many. */
  #rentals(): Rental[] {
    const most = pauseOf(this.#fleet) ? 0 : (this.#fleet.context.settings.cloud?.maxInstances ?? 0)
    const price = ({ usdPerHour, slots, type }: Option): number => usdPerHour / slots / type.speed
    const cheapest = this.#supplies.flatMap(({ options }) =>
      options.toSorted((a, b) => price(a) - price(b)).slice(0, TYPES_TRIED),
    )
    const counts = new Set(Array.from({ length: 32 }, (_, power) => Math.min(2 ** power, most)))
    return [...new Map(cheapest.map(({ type, usdPerHour }) => [type.name, usdPerHour]))].flatMap(([type, usdPerHour]) =>
      [...counts].flatMap((count) => (count > 0 ? [{ type, usdPerHour, count }] : [])),
    )
  }

  #choice(rental?: Rental): Choice {
    const fleet = this.#fleet
    const { deadlineMs } = this.#workflow.record
    const [{ job }] = [...this.#steps.values()] as [Step]
    const endMs = this.#endMs(rental)
    const billing = fleet.catalog?.billing
    const usd = rental && billing ? rental.count * costUsd(billing, rental.usdPerHour, endMs) : 0
    return {
      instances: rental ? { type: rental.type, count: rental.count } : null,
      finishSeconds: endMs < Infinity ? endMs / 1000 : null,
      costUsd: usd,
      meetsDeadline: deadlineMs === undefined ? null : fleet.context.nowMs + endMs <= deadlineMs,
      withinBudget: !rental || usd <= availableUsd(fleet, job).usd,
    }
  }

  #endMs(rental: Rental | undefined): number {
    const queues = new Map(
      this.#supplies.map((supply) => {
        const rented =
          (rental?.count ?? 0) * (supply.options.find(({ type }) => type.name === rental?.type)?.slots ?? 0)
        const startMs = rented > 0 ? this.#fleet.bootMs : supply.startMs
        return [supply, { slots: supply.slots + rented, startMs, workMs: 0 }]
      }),
    )
    const spans: { firstEndMs: number; endMs: number }[] = []
    let latestMs = 0
    for (const { step, count, needs } of this.#workflow.stages) {
      const { job, supply, runMs } = this.#steps.get(step) as Step
      const queue = queues.get(supply) as { slots: number; startMs: number; workMs: number }
      if (queue.slots === 0) return Infinity
      let startMs = queue.startMs
      let endMs = 0
      for (const { stage, taskByTask } of needs) {
        const needed = spans[stage.number] as (typeof spans)[number]
        startMs = Math.max(startMs, taskByTask ? needed.firstEndMs : needed.endMs)
        endMs = Math.max(endMs, needed.endMs + runMs)
      }
      endMs = Math.max(endMs, startMs + runMs * Math.ceil(count / Math.min(queue.slots, job.list.maxParallel)))
      spans.push({ firstEndMs: startMs + runMs, endMs })
      queue.workMs += count * runMs
      latestMs = Math.max(latestMs, endMs, queue.startMs + queue.workMs / queue.slots)
    }
    return latestMs
  }
}
