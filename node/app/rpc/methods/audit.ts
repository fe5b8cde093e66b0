/** audit.list, and the entries that calls leave. A job's own entry is committed with the job. */
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Methods } from '../../../../protocols/rpc/method.ts'
import { type CheckedParams, METHODS, type Result } from '../../../../protocols/rpc.ts'
import type { Site } from '../../../site/site.ts'
import { type AuditRecord, abridged } from '../../../store/audit-log.ts'
import { type Handlers, wrapHandlers } from '../handlers.ts'
import { positionAt } from './lookup.ts'
import { selectionOf } from './usage.ts'

/** Records the parameters of each call that succeeds, before it is answered. Results can be secrets, and stay out. */
export function audited(site: Site, handlers: Handlers): Handlers {
  const waiting: AuditRecord[] = []
  return wrapHandlers(handlers, (action, handler) => {
    const { access, audited = access === 'owner' }: Methods[string] = METHODS[action]
    if (!audited) return handler
    return async (params, call) => {
      const result = await handler(params, call)
      waiting.push({ atMs: site.clock.nowMs(), user: call.caller.user, action, details: abridged(params) })
      // The calls of one turn share a commit.
      await nextTurn()
      if (waiting.length > 0) site.storage.record(waiting.splice(0))
      return result
    }
  })
}

export function listAudit(
  { storage }: Site,
  { action, limit, cursor, ...selection }: CheckedParams<'audit.list'>,
): Result<'audit.list'> {
  const { entries, next } = storage.audit.page({ ...selectionOf(selection), action }, positionAt(cursor), limit)
  return { entries, nextCursor: next?.toString() ?? null }
}
