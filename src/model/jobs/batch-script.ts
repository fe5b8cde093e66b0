/** What follows from a whole job for the tasks of a batch script. */
import { parseArray } from '../../../protocols/array-notation.ts'
import { type BatchScript, GRID_ENGINE_MEMORY } from '../../../protocols/batch-script.ts'
import type { JobId } from '../../../protocols/ids.ts'
import type { Resources } from '../../../protocols/job-fields.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import type { TaskList } from './parameters.ts'

/**
 * A script's job has a number for its id, and its tasks count on from that. Undefined for a job of the first release,
 * or a step of a workflow.
 */
export function taskNumberOf(job: JobId, position: number): number | undefined {
  return /^\d{1,15}$/.test(job) ? Number(job) + position : undefined
}

/** A sweep counts as an array from 0. */
export function describeBatchScript(spec: JobSpec, name: string, list: TaskList): BatchScript | undefined {
  const { batchScript, array, sweep } = spec
  if (!batchScript) return undefined
  if (!array && !sweep) return { ...batchScript, name }
  const step = array && !array.includes(',') ? (parseArray(array).ranges[0]?.step ?? 1) : 1
  const { count } = list
  // Grid Engine tells the end as it was written, even if the step passes over it.
  const written = batchScript.system === 'gridengine' ? /^\d+-(\d+)[^,]*$/.exec(array ?? '')?.[1] : undefined
  const last = written ? Number(written) : list.indexOf(count - 1)
  return { ...batchScript, name, indexes: { first: list.indexOf(0), last, step, count } }
}

/** A new amount of memory also replaces what the script's own directives told the home's batch system. */
export function withResources<T extends Pick<JobSpec, 'resources' | 'batch'>>(spec: T, resources: Resources): T {
  const changed = { ...spec, resources: { ...spec.resources, ...resources } }
  if (!spec.batch || resources.memoryMiB === undefined) return changed
  const { system, options } = spec.batch
  const isMemory = (at: number): boolean =>
    options[at] === '-l' && GRID_ENGINE_MEMORY.test(options[at + 1]?.split('=')[0] ?? '')
  const kept = options.filter((word, at) => !/^--mem(=|-per-)/.test(word) && !isMemory(at) && !isMemory(at - 1))
  return { ...changed, batch: { system, options: kept } }
}
