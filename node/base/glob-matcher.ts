/** Matches paths against a user's pattern, on a thread that serves other users too. */
import picomatch from 'picomatch'
import { InputError } from './errors.ts'
import { withTimeLimit } from './time-limit.ts'

const LIMIT_MS = 1_000
/** Each wildcard multiplies the ways to match. The time limit costs too much to put on ordinary patterns. */
const MOST_PLAIN_WILDCARDS = 4

export function globMatcher(patterns: string[], options: picomatch.PicomatchOptions): (path: string) => boolean {
  const matches = picomatch(patterns, options)
  const suspect = patterns.find(mayBeSlow)
  if (suspect === undefined) return (path) => matches(path)
  const tooSlow = (): Error => new InputError(`the pattern ${suspect} takes too long to match: use fewer wildcards`)
  return (path) => withTimeLimit(LIMIT_MS, () => matches(path), tooSlow)
}

function mayBeSlow(pattern: string): boolean {
  return pattern.includes('(') || (pattern.match(/\*+/g) ?? []).length > MOST_PLAIN_WILDCARDS
}
