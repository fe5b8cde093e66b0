/** What follows from a spec: its steps as jobs, all of its inputs, and the number and time limit of its tasks. */

import { parseArray } from './array-notation.ts'
import type { JobFields, Placement, SpecInput, StepSpec } from './job-fields.ts'
import type { PackedTree } from './software.ts'
import { treesOf } from './software-rules.ts'
import { roundsOf } from './steps.ts'

/** One step as a job. It has what its workflow sets beside `steps`, unless it says otherwise. */
export function specOfStep(
  { steps = {}, repeat: _repeat, after: _after, ...shared }: JobFields,
  name: string,
): JobFields {
  const { needs: _needs, ...step } = steps[name] as StepSpec
  return {
    ...overlaid(shared, step),
    env: { ...shared.env, ...step.env, PEERBATCH_STEP: name },
    ...(shared.secrets && step.secrets && { secrets: [...new Set([...shared.secrets, ...step.secrets])] }),
    inputs: inputsOfStep(shared, step),
    resources: overlaid(shared.resources, step.resources),
    requires: {
      ...overlaid(shared.requires, step.requires),
      ...(shared.requires.labels && { labels: { ...shared.requires.labels, ...step.requires.labels } }),
    },
    placement: overlaidPlacement(shared.placement, step.placement),
  }
}

/** The workflow's own inputs do not keep a step from running in place. */
export function inputsOfStep(
  workflow: Pick<JobFields, 'inputs'>,
  step: Pick<StepSpec, 'inputs' | 'workdir'>,
): SpecInput[] {
  return step.workdir ? step.inputs : [...step.inputs, ...workflow.inputs]
}

/** Exclusions add up: to exclude one site must not let files go to another that a workflow or the home excludes. */
export function overlaidPlacement(shared: Placement, own: Placement): Placement {
  const placement = overlaid(shared, own)
  if (!shared.excludeSites || !own.excludeSites) return placement
  return { ...placement, excludeSites: [...new Set([...shared.excludeSites, ...own.excludeSites])] }
}

/** A field that is left empty counts as left out. */
function overlaid<T extends object>(below: T, above: Partial<T>): T {
  return { ...below, ...Object.fromEntries(Object.entries(above).filter(([, value]) => value !== undefined)) }
}

/** Those of the job and of its steps. */
export function allInputs({ inputs, steps = {} }: JobFields): SpecInput[] {
  return [...inputs, ...Object.values(steps).flatMap((step) => step.inputs)]
}

/** How long one task may run. Infinity if the spec sets no limit. */
export function limitMsOf({ resources }: JobFields): number {
  return 1000 * (resources.timeSeconds ?? Infinity)
}

export function countTasks(spec: Pick<JobFields, 'array' | 'sweep' | 'steps' | 'repeat'>): number {
  const { array, sweep, steps } = spec
  if (steps) {
    const rounds = roundsOf(spec)
    return Object.entries(steps).reduce((sum, [name, step]) => sum + countTasks(step) * (rounds.get(name) ?? 1), 0)
  }
  if (array) return parseArray(array).ranges.reduce((sum, range) => sum + range.count, 0)
  if (Array.isArray(sweep)) return sweep.length
  return Object.values(sweep ?? {}).reduce((product, values) => product * values.length, 1)
}

/** Those of the job and of its steps, each once. */
export function allTrees(spec: JobFields): PackedTree[] {
  const trees = [spec, ...Object.values(spec.steps ?? {})].flatMap(treesOf)
  return [...new Map(trees.map((tree) => [tree.sha256, tree])).values()]
}
