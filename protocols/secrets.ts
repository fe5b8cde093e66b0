/**
 * Secrets: variables whose values are in no spec, record or message. A spec has only their names. A host that holds a
 * task asks its home for the values, on a stream of their own, and keeps them in memory.
 */
import { z } from 'zod'
import { JobOrStageId } from './ids.ts'
import { LIMITS } from './limits.ts'
import { PlainText, VariableName } from './notation.ts'

/** Each stream carries one request and its answer, as length-prefixed JSON. */
export const SECRETS_PROTOCOL = '/peerbatch/secrets/1'

/** A task gets these from its site. */
const RESERVED = /^(PEERBATCH_.*|PATH|HOME|USER|TMPDIR|PWD|OLDPWD|CUDA_VISIBLE_DEVICES|__proto__)$/

export const SecretName = VariableName.refine(
  (name) => !RESERVED.test(name),
  'the site sets this variable: keep the secret under another name',
)

export const SecretValues = z
  .record(SecretName, PlainText.min(1).max(LIMITS.secretLength))
  .refine((values) => Object.keys(values).length <= LIMITS.secrets, `a job has at most ${LIMITS.secrets} secrets`)
export type SecretValues = z.infer<typeof SecretValues>

/** From a host to the job's home. */
export const SecretsRequest = z.object({ job: JobOrStageId })

/** Without `values` if the host holds no task of the job, or the home no longer has them. */
export const SecretsAnswer = z.object({ values: SecretValues.optional() })
