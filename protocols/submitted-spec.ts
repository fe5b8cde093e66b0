/** A spec as `job.submit` takes it: among its inputs may be addresses, which the home turns into files before it stores the job. */
import { z } from 'zod'
import { isAddress } from './addresses.ts'
import { JobFields, SpecInput, StepFields } from './job-fields.ts'
import { checkConflicts, type JobSpec } from './job-spec.ts'
import { LIMITS } from './limits.ts'
import { PlainText } from './notation.ts'
import { StepName } from './steps.ts'

const EXPECTED = 'expected { path, sha256 } for a file that was uploaded, or an https:// address'

const Inputs = z
  .array(z.union([SpecInput, PlainText.refine(isAddress, EXPECTED)], { error: EXPECTED }))
  .max(LIMITS.entriesPerTree)
  .default([])

type Written = Record<'inputs' | 'shared', z.infer<typeof Inputs>>

export const SubmittedStep = StepFields.extend({ inputs: Inputs, shared: Inputs })

/** An input that was written as an address. */
export interface AddressRequest {
  address: string
  /** Absent for an input of the whole job. */
  step?: string
  place: string
  shared?: boolean
}

export interface SubmittedSpec {
  /** Without the addresses. */
  spec: JobSpec
  addresses: AddressRequest[]
}

export const SubmittedSpec = JobFields.extend({
  inputs: Inputs,
  shared: Inputs,
  steps: z.record(StepName, SubmittedStep).optional(),
}).transform((fields, context): SubmittedSpec => {
  const addresses: AddressRequest[] = []
  /** In the canonical form, what is shared stands among the inputs, and says so. */
  const withFiles = <Part extends Written>({ inputs, shared, ...rest }: Part, step?: string) => {
    const filesOf = (entries: Written['inputs'], field: keyof Written, mark: { shared?: true }): SpecInput[] =>
      entries.flatMap((entry, at) => {
        if (typeof entry !== 'string') return { ...entry, ...mark }
        addresses.push({ address: entry, step, place: `spec.${step ? `steps.${step}.` : ''}${field}[${at}]`, ...mark })
        return []
      })
    return { ...rest, inputs: [...filesOf(inputs, 'inputs', {}), ...filesOf(shared, 'shared', { shared: true })] }
  }
  const own = withFiles(fields)
  const steps = Object.entries(fields.steps ?? {}).map(([name, step]) => [name, withFiles(step, name)])
  const spec: JobSpec = { ...own, steps: fields.steps && Object.fromEntries(steps) }
  if (!spec.steps) delete spec.steps
  checkConflicts(spec, context)
  return { spec, addresses }
})
