/** `{index}` and `{NAME}`: which of them a job has, and the spellings that would silently give a task no value. */
import { distance } from 'fastest-levenshtein'
import type { JobFields } from './job-fields.ts'
import type { Conflict } from './steps.ts'

/** `{{NAME}}` is the escape, which stands for `{NAME}` itself. */
export const PLACEHOLDER = /\{\{(?<escaped>\w+)\}\}|\{(?<name>\w+)\}/g

const SHELL = /(^|\/)(ba|da|k|z)?sh$/

type Tasks = Pick<JobFields, 'array' | 'sweep'>
export type Texts = Pick<JobFields, 'command' | 'script' | 'env' | 'outputs' | 'batchScript'> & {
  checkpoint?: { paths: string[] }
}

export function parametersOf(sweep: JobFields['sweep']): string[] {
  return Object.keys((Array.isArray(sweep) ? sweep[0] : sweep) ?? {})
}

/** A job that is neither an array nor a sweep has no `{index}`. */
export function placeholdersOf({ array, sweep }: Tasks, isRepeated: boolean): string[] {
  return [...(array || sweep ? ['index'] : []), ...(isRepeated ? ['round'] : []), ...parametersOf(sweep)]
}

/** The names of the placeholders in `text`, as far as its spelling tells. */
export function namesIn(text: string): string[] {
  return text.includes('{') ? Array.from(text.matchAll(PLACEHOLDER)).flatMap(({ groups }) => groups?.name ?? []) : []
}

export function* placeholderConflicts(spec: Tasks & Texts, isRepeated: boolean): Generator<Conflict> {
  const names = placeholdersOf(spec, isRepeated)
  if (names.length === 0) return
  const filled = filledTexts(spec)
  for (const [path, text] of filled) {
    const name = Array.from(text.matchAll(/\$\{(\w+)\}/g), ([, name = '']) => name).find((name) => names.includes(name))
    if (name === undefined) continue
    const fix = `write {${name}} for the task's value, or \${{${name}}} for a shell variable of that name`
    yield [path, `\${${name}} would become a $ followed by the value, which a shell misreads: ${fix}`]
  }

  const used = new Set(filled.flatMap(([, text]) => namesIn(text)))
  const passed = new Set(
    filled.flatMap(([[field], text]) => (field === 'outputs' || field === 'checkpoint' ? [] : namesIn(text))),
  )
  const words = new Set(
    [spec.script ?? '', ...filled.map(([, text]) => text)].flatMap((text) => text.match(/\w+/g) ?? []),
  )
  for (const name of names) {
    yield* formatConflicts(filled, name)
    if (passed.has(name) || words.has(variableOf(name))) yield* unsetVariableConflicts(spec, name)
    else {
      yield* unpassedConflicts(spec, name)
      if (!used.has(name)) yield* misspeltConflicts(filled, name, names)
    }
  }
}

/** Each text in which placeholders are filled in, with its place. A script is shell text, and is not among them. */
function filledTexts({ command = [], env, outputs = [], batchScript, checkpoint }: Texts): Conflict[] {
  return [
    ...command.map((text, at): Conflict => [['command', at], text]),
    ...Object.entries(env).map(([name, text]): Conflict => [['env', name], text]),
    ...outputs.map((text, at): Conflict => [['outputs', at], text]),
    ...(checkpoint?.paths ?? []).map((text, at): Conflict => [['checkpoint', 'paths', at], text]),
    ...(batchScript?.args ?? []).map((text, at): Conflict => [['batchScript', 'args', at], text]),
  ]
}

/** The same texts, without their places. */
export function textsOf(spec: Texts): string[] {
  return filledTexts(spec).map(([, text]) => text)
}

function variableOf(name: string): string {
  if (name === 'index') return 'PEERBATCH_TASK_INDEX'
  return name === 'round' ? 'PEERBATCH_ROUND' : `PEERBATCH_PARAM_${name.toUpperCase()}`
}

function unsetInCommand(at: number, name: string): Conflict {
  return [['command', at], `$${name} is not set for the task: write {${name}}, or $${variableOf(name)}`]
}

/** Nothing passes this value to the task, and yet its text asks for it. */
function* unpassedConflicts({ command = [], script, env, batchScript }: Texts, name: string): Generator<Conflict> {
  const variable = variableOf(name)
  const asVariable = (text: string): boolean =>
    !Object.hasOwn(env, name) && new RegExp(`\\$\\{?${name}\\b`).test(text) && !defines(text, name)
  const at = command.findIndex((text) => asVariable(text) && !text.includes(`\${${name}}`))
  if (at >= 0) yield unsetInCommand(at, name)
  // A batch script has its scheduler's variable for the index.
  if (script === undefined || (batchScript && name === 'index')) return
  // Programs often have an `index` or a `round` of their own.
  const isOwn = !variable.startsWith('PEERBATCH_PARAM_') && defines(script, name)
  if (asVariable(script) || (new RegExp(`(?<!\\$)\\{${name}\\}`).test(script) && !isOwn)) {
    const fix = `read the variable ${variable}, as in "$${variable}"`
    yield [['script'], `a script's text is not filled in, so it would not get the value of {${name}}: ${fix}`]
  }
}

/** The value reaches the task some other way, but a shell is also given `$NAME`, which it would take as empty. */
function* unsetVariableConflicts({ command = [], script, env }: Texts, name: string): Generator<Conflict> {
  if (Object.hasOwn(env, name)) return
  const asksFor = (text: string): boolean =>
    new RegExp(`(?<!\\\\)\\$(${name}\\b|\\{${name}[:}])`).test(text.replace(/'[^']*'|(^|\s)#.*/g, '')) &&
    !defines(text, name)
  const at = SHELL.test(command[0] ?? '')
    ? command.findIndex((text) => asksFor(text) && !text.includes(`\${${name}}`))
    : -1
  if (at >= 0) yield unsetInCommand(at, name)
  const [, interpreter = 'sh'] = /^#!\s*(?:\S*env\s+)?(\S+)/.exec(script ?? '') ?? []
  if (script && SHELL.test(interpreter) && !script.includes('<<') && asksFor(script))
    yield [['script'], `$${name} is not set for the task: write $${variableOf(name)}`]
}

/** `{seed:03d}` would reach every task as typed. */
function* formatConflicts(filled: Conflict[], name: string): Generator<Conflict> {
  for (const [path, text] of filled) {
    const [typed] = new RegExp(`(?<![$\\{])\\{${name}:[-+<>^,.\\d]*[defgsx%]\\}`).exec(text) ?? []
    if (typed && !defines(text, name))
      yield [path, `${typed} would not be filled in: write {${name}}, which takes no format`]
  }
}

/** Whether a program sets a variable of this name: by assignment, in a loop, with `read` or as a parameter. */
function defines(text: string, name: string): boolean {
  const assignment = `(^|[;&(]|\\b(do|then|export|local|declare|let|const|var|my) )[ \\t]*\\$?${name}[ \\t]*(=|<-)`
  const binding = `\\b(for|foreach|read|def|function|lambda)\\b[-\\w ,(]{0,200}[ ,(]\\$?${name}\\b`
  return new RegExp(`${assignment}|${binding}`, 'm').test(text)
}

/** Unknown braces stay as typed, so `{rate}` beside a column `Rate` would give every task the same command. */
function* misspeltConflicts(filled: Conflict[], name: string, names: string[]): Generator<Conflict> {
  const typos = name.length < 4 ? 0 : 1
  for (const [path, text] of filled) {
    const isMeant = (other: string): boolean =>
      !names.includes(other) && distance(other.toLowerCase(), name.toLowerCase()) <= typos && !defines(text, other)
    const typed = namesIn(text.replaceAll('${', '')).find(isMeant)
    if (typed) yield [path, `{${typed}} is no placeholder, and every task would get it as typed: write {${name}}`]
  }
}
