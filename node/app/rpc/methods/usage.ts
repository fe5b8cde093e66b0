/** site.usage. */
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import { OWNER } from '../../../../protocols/users.ts'
import { InputError } from '../../../base/errors.ts'
import type { Site } from '../../../site/site.ts'
import type { Selection } from '../../../store/usage.ts'

export function usage({ storage }: Site, params: CheckedParams<'site.usage'>, caller: string): Result<'site.usage'> {
  // A guest may have the same name as the caller.
  const rows = storage.usage
    .rows(selectionOf(params))
    .filter(({ kind, user }) => caller === OWNER || (user === caller && kind !== 'lent'))
  const cpuHours = { home: 0, lent: 0, borrowed: 0, bought: 0 }
  for (const row of rows) cpuHours[row.kind] += row.cpuHours
  return { usage: rows, cpuHours }
}

export function selectionOf({ since, until, site, user }: CheckedParams<'site.usage'>): Selection {
  const [sinceMs, untilMs] = [since, until].map((time) => (time === undefined ? undefined : Date.parse(time)))
  if (sinceMs !== undefined && untilMs !== undefined && untilMs <= sinceMs) {
    throw new InputError(`the period is empty: until (${until}) must come after since (${since})`)
  }
  return { sinceMs, untilMs, site, user }
}
