/** Slurm's notations for times, sizes, arrays and GPUs. */
import { parseArray } from '../../../protocols/array-notation.ts'
import { NotationError } from '../../../protocols/units.ts'
import { badValue, readCount, shellSyntaxHint } from './request.ts'

/** How many indexes are listed one by one to merge ranges that overlap. */
const MOST_MERGED_INDEXES = 100_000

/** Seconds, or undefined for no limit. */
export function readTime(text: string): number | undefined {
  if (/^(-1|infinite|unlimited)$/i.test(text)) return undefined
  const [, days, clock] = /^(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})$/.exec(text) ?? []
  if (!clock) {
    throw badValue(
      text,
      'a time to Slurm',
      'write MINUTES, MINUTES:SECONDS, HOURS:MINUTES:SECONDS or DAYS-HOURS[:MINUTES]',
    )
  }
  const parts = clock.split(':').map(Number)
  const [hours = 0, minutes = 0, seconds = 0] = days !== undefined || parts.length === 3 ? parts : [0, ...parts]
  return ((Number(days ?? 0) * 24 + hours) * 60 + minutes) * 60 + seconds || undefined
}

export function readMiB(text: string): number {
  const [, digits, unit = 'M'] = /^(\d{1,12})(?:([KMGT])B?)?$/i.exec(text) ?? []
  if (digits) return Math.ceil(Number(digits) * 1024 ** ('KMGT'.indexOf(unit.toUpperCase()) - 1))
  throw badValue(text, 'a size to Slurm', 'write a whole number with K, M, G or T, as in 1500M')
}

/** Slurm's notation is the job spec's, but it also allows brackets, `%0` for no limit, and an index named twice. */
export function readArray(text: string): string {
  if (shellSyntaxHint(text)) throw new NotationError(`"${text}" is not an array${shellSyntaxHint(text)}`)
  const [, list = '', throttle = ''] = /^\[?([^%\]]*)\]?(%.*)?$/s.exec(text) ?? ['', text]
  const ranges = list.split(',').flatMap((part) => parseArray(part).ranges)
  const ascending = ranges.toSorted((a, b) => a.first - b.first)
  const overlaps = ascending.some(
    ({ first, step, count }, at) => first + step * (count - 1) >= (ascending[at + 1]?.first ?? Infinity),
  )
  let indexes = list
  if (overlaps && ranges.reduce((sum, { count }) => sum + count, 0) <= MOST_MERGED_INDEXES) {
    const all = ranges.flatMap(({ first, step, count }) => Array.from({ length: count }, (_, at) => first + at * step))
    indexes = asRuns(new Set(all))
  }
  const array = throttle === '%0' ? indexes : indexes + throttle
  parseArray(array)
  return array
}

function asRuns(indexes: Set<number>): string {
  const firsts = [...indexes].filter((index) => !indexes.has(index - 1)).sort((a, b) => a - b)
  const runs = firsts.map((first) => {
    let last = first
    while (indexes.has(last + 1)) last++
    return last > first ? `${first}-${last}` : `${first}`
  })
  return runs.join(',')
}

export interface Gpus {
  count: number
  type?: string
}

/** Reads `2`, `a100:2` or `a100`. */
export function readGpus(text: string): Gpus {
  if (text.includes(',')) throw new NotationError('a task has GPUs of one type: name one')
  if (/^\d*$|[$`]/.test(text)) return { count: readCount(text, 0) }
  const [, type, count = '1'] = /^([\w.+-]+)(?::(.*))?$/s.exec(text) ?? []
  if (!type) throw new NotationError(`"${text}" is no number of GPUs: write 2, or a100:2`)
  return { count: readCount(count, 0), type }
}
