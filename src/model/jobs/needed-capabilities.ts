/** What a site must be able to do, so that a job runs there as it would at home. */

import type { Capability } from '../../../protocols/capabilities.ts'
import type { SpecInput } from '../../../protocols/job-fields.ts'
import { allInputs, specOfStep } from '../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { hasMounts } from '../../../protocols/mount-rules.ts'
import { PLACEHOLDER, placeholdersOf, textsOf } from '../../../protocols/placeholders.ts'
import { roundsOf } from '../../../protocols/steps.ts'
import { isLink } from '../../../protocols/tree.ts'
import { graceMsOf } from './checkpoints.ts'
import { textsToFillIn } from './parameters.ts'

/** What the usual umasks give. */
const ORDINARY_MODES = [0o644, 0o664, 0o755, 0o775]

/**
 * Undefined for an ordinary job, which any site can run. All steps of a workflow have the same needs, so that they
 * can wait in one queue.
 */
export function needsOf(spec: JobSpec): Capability[] | undefined {
  const rounds = roundsOf(spec)
  const steps = spec.steps
    ? Object.keys(spec.steps).map((name) => ({ name, step: specOfStep(spec, name) }))
    : [{ name: '', step: spec }]
  const passesFiles = rounds.size > 0 || Object.values(spec.steps ?? {}).some((step) => step.needs.length > 0)
  const needs: Capability[] = []
  if (steps.some(({ name, step }) => hasLiteralBraces(step, rounds.has(name)))) needs.push('literal-braces')
  if (passesFiles || steps.some(({ step }) => sendsTree(step) || returnsTree(step))) needs.push('trees')
  if (steps.some(({ step }) => step.image || step.software?.length)) needs.push('software')
  if (steps.some(({ step }) => step.modules?.length)) needs.push('modules')
  if (steps.some(({ step }) => step.batchScript?.standIns)) needs.push('stand-ins')
  if (allInputs(spec).some(({ shared }) => shared)) needs.push('shared-inputs')
  if (steps.some(({ step }) => step.datasets?.length)) needs.push('datasets')
  if (steps.some(({ step }) => step.cwd || step.linkTargets || hasMounts(step))) needs.push('mounts')
  if (steps.some(({ step }) => step.secrets?.length)) needs.push('secrets')
  if (steps.some(({ step }) => graceMsOf(step) !== undefined)) needs.push('checkpoints')
  if (spec.batchScript?.system === 'slurm' && (spec.array || spec.sweep)) needs.push('task-numbers')
  if (steps.some(({ step }) => /^(pbspro|torque|lsf)$/.test(step.batchScript?.system ?? ''))) needs.push('pbs-and-lsf')
  return needs.length > 0 ? needs : undefined
}

function hasLiteralBraces(spec: JobSpec, isRepeated: boolean): boolean {
  const texts = textsOf(textsToFillIn(spec))
  const names = new Set(['index', ...placeholdersOf(spec, isRepeated)])
  return texts.some((text) => Array.from(text.matchAll(PLACEHOLDER)).some(([, escaped = '']) => names.has(escaped)))
}

/** Any site can give a task files that all may read, and folders. */
function sendsTree({ inputs }: JobSpec): boolean {
  const isPlain = (input: SpecInput): boolean =>
    !isLink(input) && (input.mode === undefined || ORDINARY_MODES.includes(input.mode))
  return inputs.length > LIMITS.inputFilesPerJob || !inputs.every(isPlain)
}

/** Only the task knows which of its outputs are folders, so a pattern counts as one unless it ends as a file's name does. */
function returnsTree({ outputs = [] }: JobSpec): boolean {
  return outputs.some((pattern) => !/[^/]\.\w+$/.test(pattern))
}

export function returnsAll({ outputs, workdir }: JobSpec): boolean {
  return outputs === undefined && workdir === undefined
}
