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

export const SubmittedStep = StepFields.extend({ inputs: Inputs })

/** An input that was written as an address. */
export interface AddressRequest {
  address: string
  /** Absent for an input of the whole job. */
  step?: string
  place: string
}

export interface SubmittedSpec {
  /** Without the addresses. */
  spec: JobSpec
  addresses: AddressRequest[]
}

export const SubmittedSpec = JobFields.extend({
  inputs: Inputs,
  steps: z.record(StepName, SubmittedStep).optional(),
}).transform((fields, context): SubmittedSpec => {
  const addresses: AddressRequest[] = []
  const filesOf = (inputs: z.infer<typeof Inputs>, step?: string): SpecInput[] =>
    inputs.filter((input, at): input is SpecInput => {
      if (typeof input !== 'string') return true
      addresses.push({ address: input, step, place: `spec.${step ? `steps.${step}.` : ''}inputs[${at}]` })
      return false
    })
  const inputs = filesOf(fields.inputs)
  const steps = Object.entries(fields.steps ?? {}).map(([name, step]) => [
    name,
    { ...step, inputs: filesOf(step.inputs, name) },
  ])
  const spec: JobSpec = { ...fields, inputs, steps: fields.steps && Object.fromEntries(steps) }
  if (!spec.steps) delete spec.steps
  checkConflicts(spec, context)
  return { spec, addresses }
})
