/** What follows from a spec for its secrets. */
import type { JobFields } from './job-fields.ts'
import { LIMITS } from './limits.ts'
import type { SecretValues } from './secrets.ts'

/** Those of the job and of its steps. */
export function secretNames({ secrets = [], steps = {} }: JobFields): string[] {
  return [...new Set([...secrets, ...Object.values(steps).flatMap((step) => step.secrets ?? [])])]
}

/** Why the spec would give a secret away, if it would: a spec is stored, shown and sent to hosts as it is. */
export function exposureIn(spec: JobFields, values: SecretValues): string | undefined {
  const entries = Object.entries(values)
  const text = entries.length > 0 ? JSON.stringify(spec) : ''
  for (const [name, value] of entries) {
    if ([spec, ...Object.values(spec.steps ?? {})].some(({ env }) => Object.hasOwn(env, name))) {
      return `${name} is both a secret and a variable in env: remove it from env`
    }
    if (value.length >= LIMITS.shortestMaskedSecret && text.includes(JSON.stringify(value).slice(1, -1))) {
      return (
        `the value of the secret ${name} also stands in the job's own text or variables, where it would be shown: ` +
        `have the task read it, as in -- sh -c 'program "$${name}"' with single quotes`
      )
    }
  }
  return undefined
}
