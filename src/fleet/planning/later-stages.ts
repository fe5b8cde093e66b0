/** What a workflow has ahead of the stages that are being planned for. It is how they share one deadline and budget. */

import { kindsOf } from '../../home/state/run-times.ts'
import type { StageJob, Workflow } from '../../home/state/workflow.ts'
import { getOrAdd } from '../../model/collections/multimap.ts'
import type { Stage } from '../../model/jobs/stages.ts'
import type { ReadOnly } from '../../model/read-only.ts'
import { type LaterWork, NO_LATER_WORK } from '../../policy/burst/situation.ts'
import type { Fleet, PlanGroup } from '../state/fleet.ts'
import { impliedByInstancesMs } from './run-estimates.ts'

interface StepEstimate {
  runMs: number
  cpus: number
  /** How much longer its time limit says that it may take, while no run has shown otherwise. */
  unprovenMs: number
}

type Chain = Pick<LaterWork, 'chainMs' | 'bags'> & Pick<StepEstimate, 'unprovenMs'>

const NO_CHAIN: Chain = { chainMs: 0, bags: 0, unprovenMs: 0 }
/** Limits are often far too long, so by them later stages get at most this part of the job's time. */
const MOST_BY_LIMITS = 1 / 2

const longer = (a: Chain, b: Chain): Chain => (b.chainMs + b.unprovenMs > a.chainMs + a.unprovenMs ? b : a)

/** `runMs` is the time of one task of the lead stage. */
export function laterWork(fleet: Fleet, { job, members }: PlanGroup, runMs: number): LaterWork {
  if (job.kind !== 'stage') return NO_LATER_WORK
  const workflow = job.submitted
  const stepOf = stepsOf(fleet, workflow, job, runMs)
  const inOwnTasks = (stage: Stage, count: number): number =>
    (count * stepOf(stage).runMs * stepOf(stage).cpus) / runMs / (job.record.spec.resources.cpus ?? 1)

  const work = { own: 0, others: 0, later: 0 }
  const chains = new Map<Stage, Chain>()
  let longest = NO_CHAIN
  for (const stage of workflow.stages.toReversed()) {
    const phase = workflow.phases[stage.number]
    if (phase !== 'waiting' && phase !== 'opening' && phase !== 'open') continue
    const after = [...stage.dependents, ...stage.followers]
      .flatMap((next) => chains.get(next) ?? [])
      .reduce(longer, NO_CHAIN)
    chains.set(stage, {
      chainMs: after.chainMs + stepOf(stage).runMs,
      bags: after.bags + (stage.count > 1 ? 1 : 0),
      unprovenMs: after.unprovenMs + stepOf(stage).unprovenMs,
    })
    const open = workflow.open.get(stage.number)
    if (open) {
      work.later += inOwnTasks(stage, open.unready)
      work[members.has(open) ? 'own' : 'others'] += inOwnTasks(stage, open.unfinished - open.unready)
      if (members.has(open)) longest = longer(longest, after)
    } else work.later += inOwnTasks(stage, stage.count > 1 ? stage.count - 1 : Math.min(1, siblingsOf(stage)))
  }
  // Stages of other shapes that are open too have plans of their own, and take their part.
  const part = work.others > 0 ? work.own / (work.own + work.others) : 1
  const tasks = part * work.later
  const chainMs = longest.chainMs + setAsideMs(workflow, longest)
  const ownPart = work.own > 0 ? work.own / (work.own + tasks + chainMs / runMs) : 1
  return { chainMs, bags: longest.bags, tasks, ownPart }
}

/** No instance can shorten a long task, so to wait for its first result would be to learn too late. */
function setAsideMs({ record: { submittedMs, deadlineMs = submittedMs } }: Workflow, chain: Chain): number {
  return Math.max(0, Math.min(chain.unprovenMs, MOST_BY_LIMITS * (deadlineMs - submittedMs) - chain.chainMs))
}

/** A single task is work for more slots only if others can run beside it. Otherwise it is only a link of the chain. */
function siblingsOf({ needs }: Stage): number {
  return needs.reduce((most, { stage }) => Math.max(most, stage.dependents.length + stage.followers.length - 1), 0)
}

/** A step that has never run is taken to be like the lead. Its time limit says more only if it is longer than the lead's. */
function stepsOf(
  fleet: Fleet,
  workflow: ReadOnly<Workflow>,
  lead: ReadOnly<StageJob>,
  leadMs: number,
): (stage: Stage) => StepEstimate {
  const steps = new Map<string, StepEstimate>()
  const { timeSeconds: leadLimitSeconds = 0 } = lead.record.spec.resources
  const describe = (stage: Stage): StepEstimate => {
    const record = workflow.recordOf(stage, 0)
    const { cpus = 1, timeSeconds = Infinity } = record.spec.resources
    const learntMs =
      stage.step === lead.stage.step
        ? undefined
        : (fleet.home.view.runTimes.expectedMs(kindsOf(record)) ??
          impliedByInstancesMs(fleet, { submitted: workflow, stage }))
    const runMs = Math.min(learntMs ?? leadMs, 1000 * timeSeconds)
    const mayBeLonger = learntMs === undefined && timeSeconds < Infinity && timeSeconds > leadLimitSeconds
    return { cpus, runMs, unprovenMs: mayBeLonger ? 1000 * timeSeconds - runMs : 0 }
  }
  return (stage) => getOrAdd(steps, stage.step, () => describe(stage))
}
