/** The notation for a job array's indexes: `1-1000`, `0-99:2`, `1,5,10-20`, with `%50` to limit how many run at once. */
import { NotationError } from './units.ts'

export interface IndexRange {
  first: number
  step: number
  count: number
}

export interface ArrayIndexes {
  /** Ascending, and never overlapping. */
  ranges: IndexRange[]
  maxParallel?: number
}

const HOW = 'write 1-100, 0-99:2 or 1,5,10-20, and add %10 to run ten at a time'

export function parseArray(text: string): ArrayIndexes {
  // Without its spaces, `1 2 3` would be the one index 123.
  if (/\d +\d/.test(text)) throw new NotationError(`"${text}" is not an array: ${HOW}`)
  const match = /^([^%]+)(?:%([1-9]\d{0,8}))?$/.exec(text.replaceAll(' ', ''))
  if (!match?.[1]) throw new NotationError(`"${text}" is not an array: ${HOW}`)
  const ranges = match[1]
    .split(',')
    .map(parseRange)
    .sort((a, b) => a.first - b.first)
  let last = -1
  for (const { first, step, count } of ranges) {
    if (first <= last) throw new NotationError(`the array's ranges overlap at ${first}: name each index once`)
    last = first + step * (count - 1)
  }
  return match[2] ? { ranges, maxParallel: Number(match[2]) } : { ranges }
}

function parseRange(text: string): IndexRange {
  const match = /^(\d{1,15})(?:-(\d{1,15})(?::0*([1-9]\d{0,14}))?)?$/.exec(text)
  if (!match) throw new NotationError(`"${text}" is not a range of indexes: ${HOW}`)
  const first = Number(match[1])
  const last = Number(match[2] ?? first)
  const step = Number(match[3] ?? 1)
  if (last < first) throw new NotationError(`the range ${text} runs backwards: write ${last}-${first}`)
  return { first, step, count: Math.floor((last - first) / step) + 1 }
}
