/** What a workflow has ahead of the stages that are being planned for. It is how they share one deadline and budget. */
import { type LaterWork, NO_LATER_WORK } from '../burst/situation.ts'
import { kindsOf } from '../home/experience.ts'
import type { Job } from '../home/job.ts'
import type { Workflow } from '../home/workflow/workflow.ts'
import type { Stage } from '../jobs/stages.ts'
import type { Fleet, Watched } from './state.ts'

interface Step {
  runMs: number
  cpus: number
}

/** `runMs` is the time of one task of the lead stage. */
export function laterWork(fleet: Fleet, { job, members }: Watched, runMs: number): LaterWork {
  const { workflow } = job
  if (!workflow) return NO_LATER_WORK
  const stepOf = stepsOf(fleet, workflow, job, runMs)
  const inOwnTasks = (stage: Stage, count: number): number =>
    (count * stepOf(stage).runMs * stepOf(stage).cpus) / runMs / (job.record.spec.resources.cpus ?? 1)

  const work = { own: 0, others: 0, later: 0 }
  const chains = new Map<Stage, Pick<LaterWork, 'chainMs' | 'bags'>>()
  let longest = { chainMs: 0, bags: 0 }
  for (const stage of workflow.stages.toReversed()) {
    const phase = workflow.phases[stage.number]
    if (phase !== 'waiting' && phase !== 'opening' && phase !== 'open') continue
    const after = [...stage.dependents, ...stage.followers]
      .flatMap((next) => chains.get(next) ?? [])
      .reduce((a, b) => (b.chainMs > a.chainMs ? b : a), { chainMs: 0, bags: 0 })
    const chain = { chainMs: after.chainMs + stepOf(stage).runMs, bags: after.bags + (stage.count > 1 ? 1 : 0) }
    chains.set(stage, chain)
    const open = workflow.open.get(stage.number)
    if (open) {
      work.later += inOwnTasks(stage, open.unready)
      work[members.has(open) ? 'own' : 'others'] += inOwnTasks(stage, open.unfinished - open.unready)
      if (members.has(open) && after.chainMs > longest.chainMs) longest = after
    } else work.later += inOwnTasks(stage, stage.count > 1 ? stage.count - 1 : Math.min(1, siblingsOf(stage)))
  }
  // Stages of other shapes that are open too have plans of their own, and take their part.
  const part = work.others > 0 ? work.own / (work.own + work.others) : 1
  const tasks = part * work.later
  return { ...longest, tasks, ownPart: work.own > 0 ? work.own / (work.own + tasks + longest.chainMs / runMs) : 1 }
}

/** A single task is work for more slots only if others can run beside it. Otherwise it is only a link of the chain. */
function siblingsOf({ needs }: Stage): number {
  return needs.reduce((most, { stage }) => Math.max(most, stage.dependents.length + stage.followers.length - 1), 0)
}

/** A step that has never run is taken to be like the lead, so that no money goes on its time limit. */
function stepsOf({ home }: Fleet, workflow: Workflow, lead: Job, leadMs: number): (stage: Stage) => Step {
  const steps = new Map<string, Step>()
  const describe = (stage: Stage): Step => {
    const record = workflow.recordOf(stage, 0)
    const { cpus = 1, timeSeconds = Infinity } = record.spec.resources
    const learntMs = stage.step === lead.stage?.step ? undefined : home.experience.expectedMs(kindsOf(record))
    return { cpus, runMs: Math.min(learntMs ?? leadMs, 1000 * timeSeconds) }
  }
  return (stage) => {
    const step = steps.get(stage.step) ?? describe(stage)
    steps.set(stage.step, step)
    return step
  }
}
