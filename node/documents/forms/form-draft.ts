/**
 * The draft of a form's job. It takes the way of submit's own, with the fields as flags, but it is made by the node:
 * so no path that it names is read, and no variable of the process is used.
 */
import { JobFields } from '../../../protocols/job-fields.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import type { FormField, FormFields, FormProblem } from '../../../protocols/rpc/form.ts'
import { formatSize, NotationError } from '../../../protocols/units.ts'
import { InputError } from '../../base/errors.ts'
import { readScript } from '../batch-scripts/script.ts'
import { JobDraft, type SubmittedFile } from '../drafts/job-draft.ts'
import type { JobFlags } from '../drafts/job-flags.ts'
import { scriptFields } from '../drafts/script-fields.ts'
import { readJobFile } from '../job-file.ts'
import { readSweep } from '../sweep-file.ts'
import { wordsOfLine } from './command-line.ts'
import { flagsOf } from './form-flags.ts'
import { FormError, problemsIn, refusalOf } from './problems.ts'
import { UPLOAD_FOLDER } from './uploaded-files.ts'

/** The node parses these on its one thread, so they are shorter than the files that submit takes. */
export const LONGEST_TEXT = { script: 4 * 2 ** 20, jobFile: 2 ** 20, sweepTable: 4 * 2 ** 20 }

const WARNINGS_SHOWN = 20

/** What a form takes over from an earlier job. */
export interface Basis {
  /** They outrank the script and the job file, and the other fields outrank them. */
  settings?: Partial<JobSpec>
  /** Its script came in a job file, and so had no scheduler's variables or log file. */
  hasPlainScript?: boolean
}

export interface FormDraft {
  draft: JobDraft
  /** Whether the command is a shell's text, though the user named no shell. */
  addsShell: boolean
  remarks: string[]
}

/** Throws FormError, with a problem for each field that cannot be read. */
export function draftOf(fields: FormFields, basis: Basis = {}): FormDraft {
  const problems: FormProblem[] = []
  const remarks: string[] = []
  const attempt = <T>(read: () => T): T | undefined => {
    try {
      return read()
    } catch (error) {
      if (!(error instanceof InputError || error instanceof FormError)) throw error
      problems.push(...(error instanceof FormError ? error.problems : problemsIn(error.message)))
      return undefined
    }
  }
  const flags = flagsOf(fields, problems)
  const file = attempt(() => fileOf(fields, flags, basis, remarks))
  const rows = attempt(() => {
    const remark = (text: string): number => remarks.push(text.replace(/^sweepTable/, 'the table'))
    return flags.sweepFile && readSweep('sweepTable', Buffer.from(boundedText(fields, 'sweepTable')), remark)
  })
  const [first, second] = (['sweep', 'sweepTable', 'array'] as const).filter((field) => fields[field]?.trim())
  if (first && second)
    problems.push({ field: second, message: 'give values, a table or indexes, and only one of them' })
  if (!file || problems.length > 0) throw new FormError(problems)

  const draft = new JobDraft({ ...file, fields: overlaid(file.fields, basis.settings) }, [], flags, {
    folder: UPLOAD_FOLDER,
    workdirAt: (_folder, path) => path,
    readSweep: () => rows || [],
    readLines: () => [],
  })
  return { draft, addsShell: Boolean(fields.command?.trim()) && !wordsOfLine(fields.command ?? ''), remarks }
}

function fileOf(fields: FormFields, flags: JobFlags, basis: Basis, remarks: string[]): SubmittedFile {
  const [kind, other] = (['command', 'script', 'jobFile'] as const).filter((field) => fields[field]?.trim())
  if (other) throw refusalOf(other, 'give a command, a script or a job file, and only one of them')
  if (kind === undefined) {
    const shown = (['script', 'jobFile'] as const).find((field) => field in fields) ?? 'command'
    throw refusalOf(shown, 'there is nothing to run: fill this in')
  }
  if (kind === 'command') {
    const line = (fields.command ?? '').trim()
    return plainFile(kind, { command: wordsIn(fields, kind) ?? ['bash', '-c', line] })
  }
  const text = boundedText(fields, kind)
  if (kind === 'jobFile') return { ...readJobFile(kind, Buffer.from(text)), folder: UPLOAD_FOLDER }
  const args = wordsIn(fields, 'args')
  if (!args) throw refusalOf('args', 'no shell reads the arguments: put any with $, *, | or the like in single quotes')
  if (basis.hasPlainScript && args.length === 0 && !hasDirectives(text)) return plainFile(kind, { script: text })
  if (flags.chdir === undefined && !basis.settings?.batchScript) refuseMissingCommands(text)
  return scriptFile(text, args, flags, basis, remarks)
}

export function hasDirectives(script: string): boolean {
  return /^#(SBATCH|\$|PBS|BSUB)[ \t]*-/m.test(script)
}

/**
 * `module` and `conda` are functions of the user's shell, which only submit can ask. Without them a script would go on
 * with other software than it names. One that first reads a profile may define them itself.
 */
function refuseMissingCommands(script: string): void {
  for (const [at, line] of script.split('\n').entries()) {
    if (/^[ \t]*(source|\.|eval)[ \t]/.test(line) || /^#!.*[ \t](-l|--login)\b/.test(line)) return
    const [, module, conda] =
      /^[ \t]*(?:(module[ \t]+(?:load|add)|ml)|((?:conda|mamba)[ \t]+activate))[ \t]+[\w$"'/]/.exec(line) ?? []
    if (!module && !conda) continue
    const fix = module ? 'move its modules to the field Modules, or send' : 'send'
    throw refusalOf(
      'script',
      `line ${at + 1}: \`${module ?? conda}\` needs your shell: ${fix} the script with \`peerbatch submit\``,
    )
  }
}

function plainFile(field: FormField, fields: Pick<JobSpec, 'command' | 'script'>): SubmittedFile {
  return { fields: { ...JobFields.parse({}), ...fields }, folder: UPLOAD_FOLDER, placeOf: () => field }
}

/** It has no folder of its own at home, so it travels unless the form names one. */
function scriptFile(text: string, args: string[], flags: JobFlags, basis: Basis, remarks: string[]): SubmittedFile {
  const request = readScript('script', text, {})
  const env: Record<string, string> = {}
  const given = [
    ...(flags.secret ?? []),
    ...Object.keys({ ...basis.settings?.env, ...Object.fromEntries(flags.env ?? []) }),
  ]
  for (const [name, value] of request.env) {
    if (value !== undefined) env[name] = value
    else if (!given.includes(name))
      request.warn(`no shell gives ${name} a value: add it to the variables`, request.lines.get('env'))
  }
  const setting = { travels: flags.chdir === undefined, env, functions: {} }
  const { afterNames, ...file } = scriptFields(request, text, args, flags, setting)
  if (afterNames.length > 0) {
    throw refusalOf(
      'script',
      'only `peerbatch submit` can wait for jobs by their names: use it, or remove that directive',
    )
  }
  const warnings = request.warnings.toSorted((a, b) => a.line - b.line).slice(0, WARNINGS_SHOWN)
  remarks.push(...warnings.map(({ line, text }) => `line ${line} of the script: ${text}`))
  return { ...file, folder: UPLOAD_FOLDER }
}

function wordsIn(fields: FormFields, field: 'command' | 'args'): string[] | undefined {
  try {
    return wordsOfLine(fields[field] ?? '')
  } catch (error) {
    throw error instanceof NotationError ? refusalOf(field, error.message) : error
  }
}

function boundedText(fields: FormFields, field: keyof typeof LONGEST_TEXT): string {
  const text = fields[field] ?? ''
  if (text.length <= LONGEST_TEXT[field]) return text
  throw refusalOf(field, `a form takes ${formatSize(LONGEST_TEXT[field])} here: send this with \`peerbatch submit\``)
}

/** The fields of a spec whose own fields are laid over each other one by one. */
export const NESTED = ['resources', 'placement', 'requires', 'env', 'batchScript'] as const

function overlaid(
  below: SubmittedFile['fields'],
  { batchScript, ...above }: Partial<JobSpec> = {},
): SubmittedFile['fields'] {
  // What describes a batch script goes when a command or a job file takes the script's place.
  const given: Partial<JobSpec> = below.batchScript ? { ...above, batchScript } : above
  const nested = NESTED.flatMap((key) => (below[key] ? [[key, { ...below[key], ...given[key] }]] : []))
  return { ...below, ...given, ...Object.fromEntries(nested) }
}
