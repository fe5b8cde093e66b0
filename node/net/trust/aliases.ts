/** The numbers that stand for a site's users and projects at its peers. Without the site's key, no guess can be checked. */
import { createHmac } from 'node:crypto'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import type { JobRecord } from '../../../src/model/records/home.ts'
import type { SiteKey } from './site-key.ts'

/** Cached, as every submission needs its user's alias. */
const userAliases = new WeakMap<SiteKey, Map<string, number>>()

export function aliasesOf(key: SiteKey, user: string, project: string | undefined): JobRecord['aliases'] {
  const known = getOrAdd(userAliases, key, () => new Map())
  const alias = getOrAdd(known, user, () => aliasOf(key, 'user', user))
  return { user: alias, project: projectAlias(key, project) }
}

export function projectAlias(key: SiteKey, project: string | undefined): number | undefined {
  return project === undefined ? undefined : aliasOf(key, 'project', project)
}

function aliasOf({ privateKey }: SiteKey, kind: string, name: string): number {
  const claim = JSON.stringify(['peerbatch alias', kind, name])
  return createHmac('sha256', privateKey.raw).update(claim).digest().readUIntBE(0, 6)
}
