/** What a job was given to run. */
import type { SpecInput } from '../../../../protocols/job-fields.ts'
import { specOfStep } from '../../../../protocols/job-parts.ts'
import type { InputSummary } from '../../../../protocols/rpc/results.ts'
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import { isFile } from '../../../../protocols/tree.ts'
import { getOrAdd } from '../../../../src/model/collections/multimap.ts'
import type { JobRecord } from '../../../../src/model/records/home.ts'
import { describeSettings } from '../../wording/settings.ts'
import { type QueryComponents, recordOf } from '../lookup.ts'
import { groupsOf } from './task-groups.ts'

const INPUTS_LISTED = 200

export function submitted(site: QueryComponents, query: CheckedParams<'job.submitted'>): Result<'job.submitted'> {
  const step = groupsOf(site, query.jobId, query.step)[0]?.stage?.step ?? null
  const { spec: whole, inputBytes } = recordOf(site, query.jobId)
  const { name: _name, command, script, env, inputs, ...rest } = step === null ? whole : specOfStep(whole, step)
  const summaries = summariesOf(inputs, inputBytes)
  return {
    steps: Object.keys(whole.steps ?? {}),
    step,
    command: command ?? null,
    script: script ?? null,
    args: rest.batchScript?.args ?? [],
    settings: describeSettings(rest).map(({ name, value }) => ({ name, value })),
    variables: rest.batchScript ? Object.fromEntries(Object.keys(env).map((name) => [name, null])) : env,
    inputs: summaries.slice(0, INPUTS_LISTED),
    omittedInputs: Math.max(0, summaries.length - INPUTS_LISTED),
  }
}

/** The name by which a summary stands for this input. */
export function topNameOf({ path }: SpecInput): string {
  return path.slice(0, path.indexOf('/') + 1) || path
}

export function summariesOf(inputs: SpecInput[], inputBytes: JobRecord['inputBytes']): InputSummary[] {
  const summaries = new Map<string, InputSummary>()
  for (const input of new Map(inputs.map((input) => [input.path, input])).values()) {
    const name = topNameOf(input)
    const summary = getOrAdd(summaries, name, () => ({ name, files: 0, sizeBytes: 0 }))
    summary.files += Number(isFile(input))
    summary.sizeBytes += inputBytes[input.sha256] ?? 0
  }
  return [...summaries.values()]
}
