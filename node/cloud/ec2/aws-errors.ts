/**
 * What AWS's errors mean. The core frees a launch's money on any result but `unknown`, so only an answer that
 * certainly launched nothing may have another.
 */
import type { LaunchDeath, LaunchResult } from '../../../protocols/cloud.ts'
import { ActionError, errorCode, errorMessage, InputError } from '../../base/errors.ts'
import { FREE_PLAN_DEFAULTS } from './shipped-types.ts'

const NO_CAPACITY =
  /^(Insufficient\w*Capacity|InsufficientFreeAddressesInSubnet|UnfulfillableCapacity|SpotMaxPriceTooLow|Unsupported)$/
const QUOTA = /(LimitExceeded|^MaxSpotInstanceCountExceeded)$/
const THROTTLING = /^RequestLimitExceeded$|Throttl/
const BAD_CREDENTIALS =
  /^(AuthFailure|InvalidClientTokenId|SignatureDoesNotMatch|UnrecognizedClientException|ExpiredToken\w*|RequestExpired)$/
const FORBIDDEN = /^(UnauthorizedOperation|AccessDenied\w*)$/
const ORDINARY_END = /^Client\.(UserInitiated|InstanceInitiated|InstanceTerminated)/
const KMS_FIX = "See that the node's AWS user or role may use the KMS keys of the image and of EBS's default encryption"

/** AWS's code for the error, such as VcpuLimitExceeded. */
export function awsCode(error: unknown): string {
  return error instanceof Error ? error.name : ''
}

export function isThrottling(error: unknown): boolean {
  return THROTTLING.test(awsCode(error)) || statusOf(error) === 429
}

export function isForbidden(error: unknown): boolean {
  return FORBIDDEN.test(awsCode(error))
}

export function launchFailure(error: unknown): Exclude<LaunchResult, { result: 'launched' }> {
  const code = awsCode(error)
  const message = explain(error)
  if (THROTTLING.test(code)) return { result: 'throttled', message }
  // An Idempotent… error says that an earlier call did launch.
  if (isThrottling(error) || code.startsWith('Idempotent')) return { result: 'unknown', message }
  if (NO_CAPACITY.test(code)) return { result: 'no-capacity', message }
  if (!isRefusal(error) && !isOurs(error) && !lacksCredentials(error)) return { result: 'unknown', message }
  if (isIneligible(error)) return { result: 'ineligible', message }
  return { result: QUOTA.test(code) ? 'quota' : 'rejected', message }
}

/** From the `StateReason` of an instance. Undefined for one that has not ended, or was ended in an ordinary way. */
export function launchDeath(code: string, message: string): LaunchDeath | undefined {
  if (code === 'Server.InsufficientInstanceCapacity') return { cause: 'no-capacity', message }
  if (code === 'Server.InternalError') return { cause: 'provider', message }
  if (!code.startsWith('Client.') || ORDINARY_END.test(code)) return undefined
  const fix = /KMS|Client\.InternalError/.test(code) ? `. ${KMS_FIX}` : ''
  return { cause: 'account', message: message + fix }
}

/** The error in one line, with the fix where one is known. */
export function explain(error: unknown): string {
  if (isOurs(error)) return errorMessage(error)
  if (lacksCredentials(error)) {
    return `no AWS credentials (${errorMessage(error)}): give the node AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a role`
  }
  // The encoded part is a kilobyte that differs with every call.
  const text =
    errorMessage(error)
      .replace(/\s*(Encoded authorization failure message:|\n).*/s, '')
      .replace(/\.$/, '') || errorCode(error)
  if (statusOf(error) === undefined)
    return `no answer from AWS (${text}): check the network, cloud.region and cloud.endpoint`
  const code = awsCode(error)
  const said = `${code}: ${text}`
  if (BAD_CREDENTIALS.test(code)) return `${said}: renew the node's AWS credentials, and check this machine's clock`
  if (isForbidden(error)) return `${said}: attach docs/iam-policy.json to the node's AWS user or role`
  if (isIneligible(error))
    return `${code}: AWS's Free plan lacks this type: name ${FREE_PLAN_DEFAULTS.join(' or ')} in cloud.types, or upgrade to the Paid plan`
  if (code === 'VcpuLimitExceeded') return `${said}: \`peerbatch doctor\` shows the quota, and how to ask for more`
  if (QUOTA.test(code) && !isThrottling(error))
    return `${said}: ask AWS for a higher quota, or lower cloud.maxInstances`
  return said
}

function isIneligible(error: unknown): boolean {
  return (
    awsCode(error) === 'InvalidParameterCombination' && /type is not eligible for Free Tier/.test(errorMessage(error))
  )
}

function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } } | undefined)?.$metadata?.httpStatusCode
}

/** A 4xx without one of AWS's codes came from something on the way, which may have passed the request on. */
function isRefusal(error: unknown): boolean {
  const status = statusOf(error) ?? 0
  const hasCode = typeof (error as { Code?: unknown } | undefined)?.Code === 'string'
  return status >= 400 && status < 500 && status !== 408 && hasCode
}

function lacksCredentials(error: unknown): boolean {
  return /^(Credentials|Token)ProviderError$/.test(awsCode(error))
}

/** Raised while a request is being put together. */
function isOurs(error: unknown): boolean {
  return error instanceof ActionError || error instanceof InputError
}
