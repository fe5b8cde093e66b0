/** Puts each refusal beside the field of the form that it is about. */
import type { FormField, FormProblem } from '../../../protocols/rpc/form.ts'

export type ProblemField = NonNullable<FormProblem['field']>

export class FormError extends Error {
  override name = 'FormError'
  readonly problems: FormProblem[]

  constructor(problems: FormProblem[]) {
    super(problems.map(({ message }) => message).join('\n'))
    this.problems = problems
  }
}

/** A draft names the flag that a field stands for. A text that stands for a file is named as its field is. */
const FIELD_AT: Record<string, ProblemField> = {
  '--name': 'name',
  '--sweep': 'sweep',
  '--array': 'array',
  '--cpus': 'cpus',
  '--mem': 'memory',
  '--time': 'time',
  '--gpus': 'gpus',
  '--outputs': 'outputs',
  '--env': 'env',
  '--secret': 'secrets',
  '--module': 'modules',
  '--site': 'sites',
  '--retries': 'retries',
  '--deadline': 'deadline',
  '--budget': 'budget',
  '--chdir': 'workdir',
  ...Object.fromEntries(
    (['command', 'script', 'args', 'jobFile', 'sweepTable', 'secrets', 'inputs'] as const).map((name) => [name, name]),
  ),
}

/** The path in the spec says nothing more beside a field that holds only that. */
const OWN_PATH =
  /^(name|command|script|array|sweep|outputs|secrets|modules|inputs|retries|deadline|budgetUsd|workdir|resources\.\w+|placement\.sites)(\[\d+\])?: /

/** Each line of `refusal` starts with its place, if it has one: a flag, or a field with a line and a column. */
export function problemsIn(refusal: string): FormProblem[] {
  return refusal.split('\n').map((text) => {
    const [, place = '', line, rest = ''] = /^([\w-]+)(?::(\d+)(?::\d+)?)?: (.*)$/s.exec(text) ?? []
    const field = Object.hasOwn(FIELD_AT, place) ? FIELD_AT[place] : undefined
    if (!field) return { field: null, message: text }
    return { field, message: line ? `line ${line}: ${rest}` : rest.replace(OWN_PATH, '') }
  })
}

export function refusalOf(field: FormField | 'inputs', message: string): FormError {
  return new FormError([{ field, message }])
}
