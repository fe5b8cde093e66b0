/** The workflows of one fault run. A workflow's tasks are numbered through all of its stages, as one job's are. */
import { type JobId, jobOf } from '../../../protocols/ids.ts'
import { JobSpec } from '../../../protocols/job-spec.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { idOf, type Stage, stagesOf } from '../../../src/model/jobs/stages.ts'
import type { Random } from '../../../src/model/random.ts'
import { type PlannedJob, pick } from './workload.ts'

/** Makes the job a small random graph of steps that are like it, and may have it come after one of `earlier`. */
export function addSteps(random: Random, job: PlannedJob, earlier: PlannedJob[]): void {
  const { array: _array, command, ...shared } = job.spec
  const before = pick(random, [undefined, ...earlier.filter(({ home }) => home === job.home)])
  if (before && random.fraction() < 0.4) {
    job.spec.after = shared.after = [
      { job: before.id, when: pick(random, ['succeeded', 'ended', 'failed', 'started'] as const) },
    ]
  }
  // A job that outlasts a lease is long enough as it is.
  if (random.fraction() < 0.3 || job.tasks.some(({ runMs }) => runMs > 60_000)) return

  const counts = Array.from({ length: 2 + random.below(3) }, () => pick(random, [1, 1, 3]))
  const steps = counts.map((count, at) => {
    const needs = counts.slice(0, at).flatMap((other, step) => {
      const taskByTask = other === count && random.fraction() < 0.6
      return random.fraction() < 0.6 ? [{ step: `s${step}`, taskByTask }] : []
    })
    return [`s${at}`, { command, array: `0-${count - 1}`, requires: pick(random, [{}, {}, { os: 'linux' }]), needs }]
  })
  const repeat = pick(random, [undefined, undefined, { steps: ['s0', 's1'], rounds: 2 }])
  job.spec = JobSpec.parse({ ...shared, steps: Object.fromEntries(steps), repeat })
  job.stages = stagesOf(job.spec)
  job.tasks = job.stages.flatMap(({ count }) =>
    Array.from({ length: count }, () => ({
      ...pick(random, job.tasks),
      failures: pick(random, [0, 0, 0, 0, 0, 0, 1]),
    })),
  )
}

function offsetOf({ stages = [] }: PlannedJob, stage: Stage | undefined): number {
  return stages.slice(0, stage?.number ?? 0).reduce((sum, { count }) => sum + count, 0)
}

/** Of a task as it is stored, under its job's id or its stage's. */
export function numberOf(job: PlannedJob, id: JobId, task: number): number {
  const stage = job.stages?.find((each) => idOf(jobOf(id), each) === id)
  return offsetOf(job, stage) + task
}

export function numberOfLaunch(job: PlannedJob, { env }: Launch): number {
  const isRunning = ({ step, round }: Stage): boolean =>
    step === env.PEERBATCH_STEP && round?.toString() === env.PEERBATCH_ROUND
  return offsetOf(job, job.stages?.find(isRunning)) + Number(env.PEERBATCH_TASK_INDEX)
}

/** The tasks that one needs, each with the folder in which it must find their files. */
export function neededBy(job: PlannedJob, number: number): { number: number; folder: string }[] {
  const stage = job.stages?.findLast((each) => offsetOf(job, each) <= number)
  return (stage?.needs ?? []).flatMap(({ stage: needed, taskByTask }) => {
    const tasks = taskByTask ? [number - offsetOf(job, stage)] : Array.from({ length: needed.count }, (_, at) => at)
    return tasks.map((task) => ({ number: offsetOf(job, needed) + task, folder: `${needed.step}/${task}` }))
  })
}
