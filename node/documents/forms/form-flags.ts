/** Between a form's fields and the flags of submit that they stand for. */
import { stringify } from 'csv-stringify/sync'
import type { z } from 'zod'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { SizeMiB } from '../../../protocols/notation.ts'
import type { FormField, FormFields, FormProblem } from '../../../protocols/rpc/form.ts'
import { formatDuration, NotationError, parseDuration } from '../../../protocols/units.ts'
import type { Parameters } from '../../../src/model/jobs/parameters.ts'
import type { JobFlags } from '../drafts/job-flags.ts'
import { readDeadline, readUsd } from '../terms-notation.ts'

/** A field that cannot be read is left out, and added to `problems`. */
export function flagsOf(fields: FormFields, problems: FormProblem[]): JobFlags {
  function read<T>(field: FormField, parse: (text: string) => T): T | undefined {
    const text = fields[field] ?? ''
    try {
      return text.trim() === '' ? undefined : parse(text)
    } catch (error) {
      if (!(error instanceof NotationError)) throw error
      problems.push({ field, message: error.message })
      return undefined
    }
  }
  return {
    name: read('name', trimmed),
    sweep: read('sweep', (text) =>
      assignmentsIn(text).map(([name, list]): [string, string] => [name, list.split(',').map(trimmed).join(',')]),
    ),
    sweepFile: read('sweepTable', () => 'sweepTable'),
    array: read('array', trimmed),
    cpus: read('cpus', wholeNumber),
    mem: read('memory', (text) => parsed(SizeMiB, text)),
    time: read('time', parseDuration),
    gpus: read('gpus', wholeNumber),
    outputs: read('outputs', (text) => linesOf(text).map(trimmed)),
    env: read('env', assignmentsIn),
    secret: read('secrets', namesIn),
    module: read('modules', namesIn),
    site: read('sites', namesIn),
    retries: read('retries', wholeNumber),
    deadline: read('deadline', readDeadline),
    budget: read('budget', readUsd),
    chdir: read('workdir', trimmed),
  }
}

const trimmed = (text: string): string => text.trim()
const linesOf = (text: string): string[] => text.split(/\r?\n/).filter((line) => line.trim() !== '')
const namesIn = (text: string): string[] => text.split(/[\s,]+/).filter(Boolean)

function assignmentsIn(text: string): [name: string, value: string][] {
  return linesOf(text).map((line) => {
    const [, name, value = ''] = /^\s*([^=\s]+)(?:\s+=\s*|=)(.*)$/s.exec(line) ?? []
    if (name === undefined) throw new NotationError('write NAME=VALUE on each line')
    return [name, value]
  })
}

function wholeNumber(text: string): number {
  if (/^\d{1,15}$/.test(text.trim())) return Number(text)
  throw new NotationError(`"${text}" is not a whole number: write one, as in 2`)
}

function parsed<T>(schema: z.ZodType<T>, text: string): T {
  const result = schema.safeParse(text)
  if (result.success) return result.data
  throw new NotationError(result.error.issues[0]?.message)
}

/** The way back. What its field could not hold exactly, such as a variable of several lines, is left out. */
export function fieldsOf(spec: Partial<JobSpec>): FormFields {
  const { cpus, memoryMiB, timeSeconds, gpus } = spec.resources ?? {}
  const { sweep, env = {}, outputs, placement } = spec
  const fields: FormFields = {
    name: spec.name && fitsOnLine(spec.name) ? spec.name : undefined,
    sweep: sweep && !Array.isArray(sweep) ? listsOf(sweep) : undefined,
    sweepTable: Array.isArray(sweep) ? tableOf(sweep) : undefined,
    array: spec.array,
    cpus: cpus?.toString(),
    memory: memoryMiB === undefined ? undefined : memoryMiB % 1024 === 0 ? `${memoryMiB / 1024}G` : `${memoryMiB}M`,
    time: timeSeconds === undefined ? undefined : exactDuration(timeSeconds),
    gpus: gpus?.toString(),
    outputs: outputs?.every(fitsOnLine) ? outputs.join('\n') : undefined,
    env: Object.entries(env)
      .flatMap(([name, value]) => (/[\r\n]/.test(value) ? [] : `${name}=${value}`))
      .join('\n'),
    secrets: spec.secrets?.join(', '),
    modules: spec.modules?.join(', '),
    sites: placement?.sites && [placement.sites].flat().join(', '),
    retries: spec.retries?.toString(),
    deadline: spec.deadline,
    budget: spec.budgetUsd?.toString(),
    workdir: spec.workdir,
  }
  return Object.fromEntries(Object.entries(fields).filter(([, text]) => text))
}

function fitsOnLine(text: string): boolean {
  return text !== '' && text === text.trim() && !/[\r\n]/.test(text)
}

function listsOf(sweep: Record<string, string[]>): string | undefined {
  const lists = Object.entries(sweep)
  const fits = lists.every(([, values]) => values.every((value) => fitsOnLine(value) && !value.includes(',')))
  return fits ? lists.map(([name, values]) => `${name}=${values.join(',')}`).join('\n') : undefined
}

export function tableOf(rows: Parameters[]): string {
  return stringify(rows, { header: true, quoted_match: /^\s|\s$|[;|\t]/ })
}

function exactDuration(seconds: number): string {
  const short = formatDuration(seconds)
  return parseDuration(short) === seconds ? short : `${seconds}s`
}
