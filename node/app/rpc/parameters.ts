/** Checks a call's parameters. A large request could hold a million faults, so there the first one ends the search. */
import type { z } from 'zod'
import { excessOfSteps } from '../../../protocols/job-conflicts.ts'
import { RPC_ERROR, RpcError } from '../../../protocols/rpc-errors.ts'
import { SubmittedStep } from '../../../protocols/submitted-spec.ts'
import { describeIssues } from '../../documents/issues.ts'

/** As zod's own `validate` sets it. It ends lists and objects, but not records. */
export const AT_FIRST_FAULT: object = { abortEarly: true }

export function checkParameters(schema: z.ZodObject, params: object, isLarge: boolean): unknown {
  if (Array.isArray(params) && params.length > 0) {
    const fields = Object.keys(schema.shape).map((name) => `"${name}": ...`)
    throw new RpcError(RPC_ERROR.invalidParams, `parameters go by name: send "params": {${fields.join(', ')}}`)
  }
  // Many libraries spell "no parameters" as an empty list.
  const named = Array.isArray(params) ? {} : params
  assertStepsFit(named)
  const checked = isLarge ? parseLarge(schema, named) : schema.safeParse(named)
  if (checked.success) return checked.data
  throw new RpcError(RPC_ERROR.invalidParams, describeIssues(checked.error))
}

function assertStepsFit({ spec }: { spec?: Parameters<typeof excessOfSteps>[0] }): void {
  const excess = typeof spec?.steps === 'object' && spec.steps !== null && excessOfSteps(spec)
  if (excess) throw new RpcError(RPC_ERROR.invalidParams, `spec.steps: ${excess}`)
}

function parseLarge(schema: z.ZodObject, params: object): z.ZodSafeParseResult<unknown> {
  try {
    return schema.safeParse(withOneFaultyStep(params), AT_FIRST_FAULT)
  } catch (error) {
    // zod passes the faults that it found as one call's arguments, which overflows the stack.
    if (!(error instanceof RangeError)) throw error
    throw new RpcError(RPC_ERROR.invalidParams, 'the parameters have too many faults to list: try a small part of them')
  }
}

/** `steps` is the one record that holds others, so its faults would multiply. */
function withOneFaultyStep(params: { spec?: { steps?: unknown } }): object {
  const { spec } = params
  if (typeof spec?.steps !== 'object' || spec.steps === null || Array.isArray(spec.steps)) return params
  const faulty = Object.entries(spec.steps).find(([, step]) => !SubmittedStep.validate(step))
  return faulty ? { ...params, spec: { ...spec, steps: Object.fromEntries([faulty]) } } : params
}
