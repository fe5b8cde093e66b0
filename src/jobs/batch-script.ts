/** What a host must know of a whole job to give one task of a batch script its variables. */
import { parseArray } from '../../protocols/array-notation.ts'
import type { BatchScript } from '../../protocols/batch-script.ts'
import type { JobSpec } from '../../protocols/job-spec.ts'
import type { TaskList } from './parameters.ts'

/** A sweep counts as an array from 0. */
export function describeBatchScript(spec: JobSpec, name: string, list: TaskList): BatchScript | undefined {
  const { batchScript, array, sweep } = spec
  if (!batchScript) return undefined
  if (!array && !sweep) return { ...batchScript, name }
  const step = array && !array.includes(',') ? (parseArray(array).ranges[0]?.step ?? 1) : 1
  const { count } = list
  return { ...batchScript, name, indexes: { first: list.indexOf(0), last: list.indexOf(count - 1), step, count } }
}
