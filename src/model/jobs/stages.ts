/** A job as a list of stages. A stage is one round of one step; a job without steps is a single stage. */
import { type JobId, stageId } from '../../../protocols/ids.ts'
import { countTasks } from '../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { blocksOf, type Need, needsOf, seamOf } from '../../../protocols/steps.ts'

export interface Stage {
  /** Its position in the list, where it comes after all that it needs. */
  number: number
  step: string
  /** Counts from 1. Both are absent unless the step is repeated. */
  round?: number
  rounds?: number
  count: number
  needs: StageNeed[]
  /** The stages that need it whole, and those that follow it task by task. */
  dependents: Stage[]
  followers: Stage[]
}

export interface StageNeed extends Pick<Need, 'taskByTask' | 'files'> {
  stage: Stage
}

export function stagesOf(spec: JobSpec): Stage[] {
  const stages: Stage[] = []
  const latest = new Map<string, Stage>()
  for (const block of blocksOf(spec)) {
    const { steps, rounds } = block
    const { first, last } = seamOf(spec, block)
    const firstSteps = new Set(first)
    const seam = last.map((step): Need => ({ step, previousRound: true }))
    const counts = steps.map((step) => countTasks(spec.steps?.[step] ?? {}))
    for (let round = 1; round <= (rounds ?? 1); round++) {
      const previous = new Map(steps.map((step) => [step, latest.get(step)]))
      for (const [at, step] of steps.entries()) {
        const needs = [...needsOf(spec, step), ...(firstSteps.has(step) ? seam : [])].flatMap(
          ({ step: name, previousRound, taskByTask, files }) => {
            const needed = (previousRound ? previous : latest).get(name)
            return needed ? [{ stage: needed, taskByTask, files }] : []
          },
        )
        const stage: Stage = {
          number: stages.length,
          step,
          round: rounds && round,
          rounds,
          count: counts[at] as number,
          needs,
          dependents: [],
          followers: [],
        }
        for (const need of needs) need.stage[need.taskByTask ? 'followers' : 'dependents'].push(stage)
        stages.push(stage)
        latest.set(step, stage)
      }
    }
  }
  return stages
}

/** As in `forecast, round 3`. */
export function nameOf({ step, round }: Pick<Stage, 'step' | 'round'>): string {
  return round === undefined ? step : `${step}, round ${round}`
}

export function idOf(workflow: JobId, stage: Stage): JobId {
  return stageId(workflow, stage.number)
}
