/**
 * The form that would submit a stored job again. A field is filled in only where the job differs from what its
 * command or script would get anyway, so that a directive which the user then edits takes effect. Whatever the fields
 * do not bring back is kept as a setting, so an unchanged form gives the same job.
 */
import { isDeepStrictEqual } from 'node:util'
import { stringify } from 'yaml'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import type { FormFields } from '../../../protocols/rpc/form.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { withDefaults } from '../../../src/model/jobs/defaults.ts'
import { orElse } from '../../base/errors.ts'
import { lineOfWords } from './command-line.ts'
import { type Basis, draftOf, hasDirectives, NESTED } from './form-draft.ts'
import { fieldsOf } from './form-flags.ts'

export interface EarlierJob extends Basis {
  fields: FormFields
  settings: Partial<JobSpec>
}

/** The jobs that it waited for are history, and its inputs are listed apart. */
export function earlierJob(
  { inputs: _inputs, after: _after, ...spec }: JobSpec,
  defaults: SiteConfig['defaults'],
): EarlierJob {
  const { command, script, batchScript } = spec
  const hasPlainScript = script !== undefined && !batchScript
  const beyond = (fields: FormFields): Partial<JobSpec> | undefined =>
    orElse(undefined, () =>
      difference(spec, withDefaults(draftOf(fields, { hasPlainScript }).draft.written(), defaults).spec),
    )

  if (spec.steps || (hasPlainScript && hasDirectives(script))) return asJobFile(spec)
  const work = command ? { command: lineOfWords(command) } : { script, args: lineOfWords(batchScript?.args ?? []) }
  const changes = beyond(work)
  if (!changes) return asJobFile(spec)
  const filled: FormFields = { ...work, ...fieldsOf(batchScript ? { ...changes, env: {} } : changes) }
  // A table may not be readable as it is written, as when its last row looks like a row of totals.
  const withoutTable: FormFields = { ...filled, sweepTable: undefined }
  for (const fields of [filled, withoutTable]) {
    const settings = beyond(fields)
    if (settings && !(fields.sweepTable && settings.sweep)) return { fields, settings, hasPlainScript }
  }
  return asJobFile(spec)
}

/** A batch script's variables may be those of the submitting shell, with its keys, and so stay out of the text. */
function asJobFile({ software, image, env, batchScript, ...spec }: Omit<JobSpec, 'inputs'>): EarlierJob {
  const { functions, ...shown } = batchScript ?? {}
  const written = batchScript ? { ...spec, batchScript: shown } : { ...spec, env }
  const settings = { software, image, ...(batchScript && { env, batchScript: { ...batchScript, functions } }) }
  return {
    fields: { jobFile: stringify(withoutEmpty(written), { lineWidth: 0, aliasDuplicateObjects: false }) },
    settings: withoutEmpty(settings),
  }
}

/** The fields of `spec` that `other` lacks, or has otherwise. */
function difference(spec: Partial<JobSpec>, other: JobSpec): Partial<JobSpec> {
  const unlike = (own: object, others: object = {}): object =>
    Object.fromEntries(
      Object.entries(own).filter(([key, value]) => !isDeepStrictEqual(value, Reflect.get(others, key))),
    )
  const nested = NESTED.map((key) => [key, unlike(spec[key] ?? {}, other[key])])
  return withoutEmpty({ ...unlike(spec, other), ...Object.fromEntries(nested) })
}

/** An empty list stays: `outputs: []` brings nothing home. */
function withoutEmpty<T extends object>(fields: T): T {
  const isEmpty = (value: unknown): boolean => value === undefined || isDeepStrictEqual(value, {})
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => !isEmpty(value))) as T
}
