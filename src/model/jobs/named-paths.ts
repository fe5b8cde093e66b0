/** The absolute paths in a job's text. Shell and other code is not parsed, so this errs towards finding too many. */
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { fillIn, TaskList } from './parameters.ts'

/** A path starts a word, or follows `--flag=`, `-I`, a redirection, `file://` or an earlier item of a list. */
const PATH = /(?<=(?:^|#!|[\s=:,;|&<>([{`@])(?:-[A-Za-z]?|[rbf]?["']{1,3})?|file:\/\/)\/(?!\/)[^\s"'`=:,;|&<>()\\]+/g
const COMMENT = /^[ \t]*#(?!!).*$/gm

/** For a job without steps, or one step. Placeholders are filled in as for its first task. */
export function* namedPaths(spec: JobSpec): Generator<string> {
  const { command = [], script = '', env, sweep = {}, batchScript } = spec
  const list = new TaskList(spec)
  const [index, parameters] = [list.indexOf(0), list.parametersOf(0)]
  for (const text of [...command, ...(batchScript?.args ?? []), ...Object.values(env)]) {
    yield* pathsIn(fillIn(text, index, parameters))
  }
  yield* pathsIn(script.replace(COMMENT, ''))
  for (const values of Array.isArray(sweep) ? sweep.map(Object.values) : Object.values(sweep)) {
    for (const value of values) yield* pathsIn(value)
  }
}

export function* pathsIn(text: string): Generator<string> {
  for (const { 0: path, index } of text.matchAll(PATH)) {
    // A path may have spaces if it is a whole argument, or in quotes.
    const opening = text[index - 1]
    const end = opening === undefined ? text.length : `"'`.includes(opening) ? text.indexOf(opening, index) : -1
    yield path
    if (end > index + path.length) yield text.slice(index, end)
  }
}
