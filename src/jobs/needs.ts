/** What a site must be able to do, so that a job runs there as it would at home. */
import type { Capability } from '../../protocols/capabilities.ts'
import type { JobSpec } from '../../protocols/job-spec.ts'
import { placeholdersOf } from '../../protocols/placeholders.ts'
import { textsToFillIn } from './parameters.ts'
import type { Stage } from './stages.ts'

/** Undefined for an ordinary job, which any site can run. */
export function needsOf(spec: JobSpec, stage?: Stage): Capability[] | undefined {
  const needs: Capability[] = []
  if (hasLiteralBraces(spec, stage)) needs.push('literal-braces')
  return needs.length > 0 ? needs : undefined
}

function hasLiteralBraces(spec: JobSpec, stage: Stage | undefined): boolean {
  const { command = [], env, outputs = [], batchScript } = textsToFillIn(spec)
  const texts = [...command, ...Object.values(env), ...outputs, ...(batchScript?.args ?? [])]
  const names = ['index', ...placeholdersOf(spec, stage?.round !== undefined)]
  return names.some((name) => texts.some((text) => text.includes(`{{${name}}}`)))
}
