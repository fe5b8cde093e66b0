/** Checks the secrets that come with a job or its retry. No refusal repeats a value. */
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { exposureIn, secretNames } from '../../../../protocols/secret-rules.ts'
import type { SecretValues } from '../../../../protocols/secrets.ts'
import { InputError } from '../../../base/errors.ts'
import type { Secrets } from '../../../site/secrets.ts'

export interface SecretComponents {
  secrets: Pick<Secrets, 'of' | 'store' | 'eraseUnlessNeeded'>
}

/** Undefined for a job that has none. `whyMissing` says how to give those that are lacking. */
export function checkedSecrets(
  spec: JobSpec,
  values: SecretValues,
  whyMissing: (names: string[]) => string,
): SecretValues | undefined {
  const names = secretNames(spec)
  const stray = Object.keys(values).find((name) => !names.includes(name))
  if (stray) throw new InputError(`secrets: the job names no secret ${stray}: leave it out`)
  const missing = names.filter((name) => !Object.hasOwn(values, name))
  if (missing.length > 0) throw new InputError(whyMissing(missing))
  const exposure = exposureIn(spec, values)
  if (exposure) throw new InputError(`secrets: ${exposure}`)
  return names.length > 0 ? values : undefined
}
