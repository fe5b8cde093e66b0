/** The JSON-RPC methods. The server, the typed client and the OpenRPC document all derive from `METHODS`. */
import type { z } from 'zod'
import { CLOUD_METHODS } from './rpc/cloud.ts'
import { FORM_METHODS } from './rpc/form.ts'
import { JOB_METHODS } from './rpc/jobs.ts'
import { LENDING_METHODS } from './rpc/lending.ts'
import { MEMBER_METHODS } from './rpc/members.ts'
import { RESULT_METHODS } from './rpc/results.ts'
import { SITE_METHODS } from './rpc/site.ts'
import { TASK_METHODS } from './rpc/tasks.ts'
import { USAGE_METHODS } from './rpc/usage.ts'
import { USER_METHODS } from './rpc/users.ts'

export { JobStatus } from './rpc/jobs.ts'
export { State } from './rpc/method.ts'
export { TaskStatus } from './rpc/tasks.ts'

export const RPC_VERSION = '1.0.0'

export const METHODS = {
  ...JOB_METHODS,
  ...TASK_METHODS,
  ...RESULT_METHODS,
  ...FORM_METHODS,
  ...SITE_METHODS,
  ...LENDING_METHODS,
  ...MEMBER_METHODS,
  ...USER_METHODS,
  ...USAGE_METHODS,
  ...CLOUD_METHODS,
} as const

export type Method = keyof typeof METHODS
/** What a caller sends. */
export type Params<M extends Method> = z.input<(typeof METHODS)[M]['params']>
/** The same, checked and with defaults. */
export type CheckedParams<M extends Method> = z.output<(typeof METHODS)[M]['params']>
export type Result<M extends Method> = z.output<(typeof METHODS)[M]['result']>
