/** Each task's index, parameters and size, computed from its position, so that a million tasks need no list. */
import { type IndexRange, parseArray } from '../../../protocols/array-notation.ts'
import type { Size } from '../../../protocols/goals.ts'
import { countTasks } from '../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { PLACEHOLDER, type Texts } from '../../../protocols/placeholders.ts'
import { firstWhere } from '../collections/sorted.ts'

export type Parameters = Record<string, string>

export class TaskList {
  readonly count: number
  readonly maxParallel: number
  /** Each with the position of its first task. */
  readonly #ranges: (IndexRange & { position: number })[] = []
  readonly #sweep: JobSpec['sweep']

  constructor(spec: Pick<JobSpec, 'array' | 'sweep' | 'maxParallel'>) {
    const array = spec.array ? parseArray(spec.array) : undefined
    this.count = countTasks(spec)
    this.maxParallel = Math.min(spec.maxParallel ?? Infinity, array?.maxParallel ?? Infinity)
    let position = 0
    for (const { first, step, count } of array?.ranges ?? [{ first: 0, step: 1, count: this.count }]) {
      this.#ranges.push({ first, step, count, position })
      position += count
    }
    this.#sweep = spec.sweep
  }

  /** What users call the task at this position. */
  indexOf(task: number): number {
    const range = this.#ranges[firstWhere(this.#ranges, ({ position, count }) => task < position + count)]
    if (range) return range.first + (task - range.position) * range.step
    throw new RangeError(`a job of ${this.count} tasks has none at position ${task}`)
  }

  positionOf(index: number): number | undefined {
    for (const { first, step, count, position } of this.#ranges) {
      const within = (index - first) / step
      if (Number.isInteger(within) && within >= 0 && within < count) return position + within
    }
    return undefined
  }

  /** In a product of lists the last parameter varies fastest, as in nested loops. */
  parametersOf(task: number): Parameters | undefined {
    if (!this.#sweep) return undefined
    if (Array.isArray(this.#sweep)) return this.#sweep[task]
    let period = this.count
    const pairs = Object.entries(this.#sweep).map(([name, values]) => {
      period /= values.length
      return [name, values[Math.floor(task / period) % values.length]]
    })
    return Object.fromEntries(pairs)
  }
}

/** In an array's notation. Undefined for a workflow, and for a job that is neither an array nor a sweep. */
export function indexesOf(spec: JobSpec | undefined): string | undefined {
  if (!spec || spec.steps) return undefined
  return spec.array ?? (spec.sweep && `0-${countTasks(spec) - 1}`)
}

/**
 * Replaces `{index}` and each `{NAME}` in one pass, and `{{NAME}}` with `{NAME}`. Other braces stay as typed, and so
 * do braces in the values.
 */
export function fillIn(text: string, index: number | undefined, parameters: Parameters = {}): string {
  const lookUp = (name: string): string | undefined => {
    if (name === 'index') return index?.toString()
    return Object.hasOwn(parameters, name) ? parameters[name] : undefined
  }
  return text.replace(PLACEHOLDER, (typed, escaped: string | undefined, name: string) => {
    if (escaped === undefined) return lookUp(name) ?? typed
    return lookUp(escaped) === undefined ? typed : `{${escaped}}`
  })
}

/** A host fills in `{index}` for every task. Where the job has no such placeholder, it is therefore sent escaped. */
export function textsToFillIn({ array, sweep, command, env, outputs, batchScript, checkpoint }: JobSpec): Texts {
  if (array || sweep) return { command, env, outputs, batchScript, checkpoint }
  const escaped = (text: string): string => text.replaceAll('{index}', '{{index}}')
  return {
    command: command?.map(escaped),
    env: Object.fromEntries(Object.entries(env).map(([name, value]) => [name, escaped(value)])),
    outputs: outputs?.map(escaped),
    checkpoint: checkpoint && { paths: checkpoint.paths.map(escaped) },
    batchScript: batchScript && { ...batchScript, args: batchScript.args?.map(escaped) },
  }
}

/** The sizes of a job's tasks, as multiples of their mean. */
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
