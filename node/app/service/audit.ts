/** Records requests in the audit log. A submission needs none of this, as its entry is committed with the job. */
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Clock } from '../../site/clock.ts'
import type { Storage } from '../../site/storage.ts'
import { type AuditRecord, abridged } from '../../store/audit-log.ts'
import type { Operation } from './access.ts'

/** Wraps an operation so that each request that succeeds is recorded before it is answered. */
export type Audited = <Request extends object, Answer>(
  action: string,
  operation: Operation<Request, Answer>,
) => Operation<Request, Answer>

/** Answers can hold secrets, so only requests are recorded. Those of one turn of the event loop share a commit. */
export function auditor({ storage, clock }: { storage: Pick<Storage, 'record'>; clock: Clock }): Audited {
  const waiting: AuditRecord[] = []
  return (action, operation) => async (request, call) => {
    const answer = await operation(request, call)
    waiting.push({ atMs: clock.nowMs(), user: call.caller.user, action, details: abridged(withoutSecrets(request)) })
    await nextTurn()
    if (waiting.length > 0) storage.record(waiting.splice(0))
    return answer
  }
}

function withoutSecrets(request: object): object {
  return 'secrets' in request ? { ...request, secrets: Object.keys(request.secrets ?? {}) } : request
}
