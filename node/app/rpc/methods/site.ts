/** The site's status, its accounts of usage, its audit log, and tokens for its workers. */
import type { CheckedParams } from '../../../../protocols/rpc.ts'
import { OWNER } from '../../../../protocols/users.ts'
import { InputError } from '../../../base/errors.ts'
import { VERSION } from '../../../base/version.ts'
import type { Isolation } from '../../../execution/probe/probe.ts'
import type { Overlay } from '../../../net/overlay/overlay.ts'
import { issueToken, type TokenIssuer } from '../../../runners/remote/token-issuer.ts'
import type { Storage } from '../../../site/storage.ts'
import type { Selection } from '../../../store/usage.ts'
import { positionAt } from '../../service/lookup.ts'
import type { Handlers } from '../json-rpc.ts'

export interface SiteComponents extends TokenIssuer {
  overlay: Pick<Overlay, 'self'>
  storage: Pick<Storage, 'blobs' | 'usage' | 'audit'>
  isolation: Isolation
  mountsSoftware: boolean
  warnings(): string[]
}

export function siteHandlers(site: SiteComponents) {
  const { storage } = site
  return {
    'site.status': (_params, { caller }) => ({
      ...site.overlay.self,
      version: VERSION,
      storage: storage.blobs.usage(),
      isolation: site.isolation.terms.kind ?? null,
      mountsSoftware: site.mountsSoftware,
      warnings: site.warnings(),
      user: caller.user,
      readOnly: caller.readOnly ?? false,
    }),
    'site.usage': (params, { caller }) => {
      // A guest may have the same name as the caller.
      const rows = storage.usage
        .rows(selectionOf(params))
        .filter(({ kind, user }) => caller.user === OWNER || (user === caller.user && kind !== 'lent'))
      const cpuHours = { home: 0, lent: 0, borrowed: 0, bought: 0 }
      for (const row of rows) cpuHours[row.kind] += row.cpuHours
      return { usage: rows, cpuHours }
    },
    'audit.list': ({ action, limit, cursor, ...selection }) => {
      const { entries, next } = storage.audit.page({ ...selectionOf(selection), action }, positionAt(cursor), limit)
      return { entries, nextCursor: next?.toString() ?? null }
    },
    'worker.token': () => issueToken(site),
  } satisfies Partial<Handlers>
}

function selectionOf({ since, until, site, user }: CheckedParams<'site.usage'>): Selection {
  const [sinceMs, untilMs] = [since, until].map((time) => (time === undefined ? undefined : Date.parse(time)))
  if (sinceMs !== undefined && untilMs !== undefined && untilMs <= sinceMs) {
    throw new InputError(`the period is empty: until (${until}) must come after since (${since})`)
  }
  return { sinceMs, untilMs, site, user }
}
