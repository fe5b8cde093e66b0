/** The sizes of a job's tasks, as multiples of their mean. */
import type { Size } from '../../../protocols/goals.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import type { TaskList } from './parameters.ts'

export type Sizes = (task: number) => number

export function sizesOf(size: Size, sweep: JobSpec['sweep'], list: TaskList): Sizes {
  if (Array.isArray(size)) return relative(size, (task) => size[task])
  const name = size.slice(1, -1)
  // In a product of lists, every value comes equally often.
  const values = Array.isArray(sweep) ? sweep.map((row) => row[name]) : (sweep?.[name] ?? [])
  return relative(values.map(Number), (task) => Number(list.parametersOf(task)?.[name]))
}

function relative(all: number[], sizeOf: (task: number) => number | undefined): Sizes {
  const mean = all.reduce((sum, size) => sum + size / all.length, 0)
  return (task) => Math.max(Number.EPSILON, (sizeOf(task) ?? mean) / mean)
}
