/**
 * Schema violations in plain words: the field, what is wrong and the fix.
 *
 * A finished ZodError no longer knows its schema, so it could not suggest a field's right name. Loading this module
 * therefore sets zod's default wording for the whole process. A message that a schema gives itself still wins.
 */
import { closest, distance } from 'fastest-levenshtein'
import { z } from 'zod'

export type FieldPath = readonly PropertyKey[]

interface Issue {
  path: FieldPath
  message: string
}

const ISSUES_SHOWN = 5
const MESSAGE_LENGTH = 400
const NAME_LENGTH = 60

z.config({ customError: wordingOf })

/** One line for each of the first few issues. `placeOf` says where a field was written, as in `job.yaml:3:1`. */
export function describeIssues(error: z.ZodError, placeOf?: (path: FieldPath) => string): string {
  const issues = error.issues.flatMap((issue) => causesOf(issue, []))
  const lines = issues
    .slice(0, ISSUES_SHOWN)
    .map(({ path, message }) => [placeOf?.(path), fieldName(path), shorten(message, MESSAGE_LENGTH)])
    .map((parts) => parts.filter(Boolean).join(': '))
  if (issues.length > ISSUES_SHOWN) lines.push(`and ${issues.length - ISSUES_SHOWN} more`)
  return lines.join('\n')
}

/** As in `resources.time` or `inputs[2]`. */
export function fieldName(path: FieldPath): string {
  return path
    .map((key) => (typeof key === 'number' ? `[${key}]` : `.${shorten(String(key), NAME_LENGTH)}`))
    .join('')
    .replace(/^\./, '')
}

/** Cuts the middle, as a message ends with its fix. */
export function shorten(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length / 2)}…${text.slice(-length / 2)}`
}

function causesOf(issue: z.core.$ZodIssue, parent: FieldPath): Issue[] {
  const path = [...parent, ...issue.path]
  if (issue.code === 'unrecognized_keys')
    return [{ path: [...path, ...issue.keys.slice(0, 1)], message: issue.message }]
  if (issue.code === 'invalid_key') return issue.issues.flatMap((cause) => causesOf(cause, path))
  if (issue.code === 'invalid_union') {
    // Where the value has the outline of just one alternative, that is the one that its writer meant.
    const [meant, ...others] = issue.errors.filter((causes) => !causes.some(isOtherKind))
    if (meant && others.length === 0) return meant.flatMap((cause) => causesOf(cause, path))
  }
  return [{ path, message: issue.message }]
}

function isOtherKind({ path, code }: z.core.$ZodIssue): boolean {
  return path.length === 0 && (code === 'invalid_type' || code === 'invalid_value')
}

const KINDS: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list, as in [a, b]',
  object: 'named fields, as in { name: value }',
  record: 'named values, as in { name: value }',
}

function wordingOf(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'invalid_type': {
      const expected = KINDS[issue.expected] ?? issue.expected
      if (issue.input === undefined) return `missing: give ${expected}`
      const quoted = issue.expected === 'number' && typeof issue.input === 'string' && /^\d+$/.test(issue.input)
      return `expected ${expected}, but found ${describeValue(issue.input)}${quoted ? ': remove the quotes' : ''}`
    }
    case 'invalid_value':
      return `expected ${issue.values.map(String).join(' or ')}, but found ${describeValue(issue.input)}`
    case 'too_small':
      if (issue.origin !== 'string' && issue.origin !== 'array') {
        return `must be ${issue.inclusive ? 'at least' : 'more than'} ${issue.minimum}`
      }
      return issue.minimum === 1 ? 'must not be empty' : undefined
    case 'too_big':
      if (issue.origin === 'string') return `is too long: the limit is ${issue.maximum} characters`
      if (issue.origin === 'array') return `is too long: the limit is ${issue.maximum} entries`
      return `must be ${issue.inclusive ? 'at most' : 'less than'} ${issue.maximum}`
    case 'unrecognized_keys':
      return unknownFields(issue.keys, issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [])
    default:
      return undefined
  }
}

function describeValue(value: unknown): string {
  if (value === null || value === undefined) return 'nothing'
  if (typeof value === 'string') return JSON.stringify(shorten(value, NAME_LENGTH))
  if (typeof value === 'object') return Array.isArray(value) ? 'a list' : 'named fields'
  return String(value)
}

function unknownFields([first = '', ...others]: string[], known: string[]): string {
  const also = others.length > 0 ? ` (as ${others.length > 1 ? 'are' : 'is'} ${shorten(others.join(', '), 100)})` : ''
  const meant = likelyMeant(first.slice(0, NAME_LENGTH).toLowerCase(), known)
  if (meant) return `unknown field${also}: did you mean "${meant}"?`
  return `unknown field${also}: ${known.length > 0 ? `the fields here are ${known.join(', ')}` : 'remove it'}`
}

function likelyMeant(typed: string, known: string[]): string | undefined {
  if (known.length === 0) return undefined
  const lowered = known.map((name) => name.toLowerCase())
  const nearest = closest(typed, lowered)
  if (distance(typed, nearest) <= (typed.length > 4 ? 2 : 1)) return known[lowered.indexOf(nearest)]
  if (typed.length < 3) return undefined
  const alike = lowered.filter((name) => name.startsWith(typed) || typed.startsWith(name))
  return alike.length > 0 ? known[lowered.indexOf(closest(typed, alike))] : undefined
}
