/** What the JSON-RPC server asks of the node: one handler for each method, given parameters that are already checked. */
import type { CheckedParams, Method, Result } from '../../../protocols/rpc.ts'
import type { Operation } from '../service/access.ts'

export type Handlers = { [M in Method]: Operation<CheckedParams<M>, Result<M>> }
