/** The numbers that stand for a site's users and projects at its peers. Without the site's key, no guess can be checked. */
import { createHmac } from 'node:crypto'
import type { JobRecord } from '../../src/home/records.ts'
import type { SiteKey } from './site-key.ts'

export function aliasesOf(key: SiteKey, user: string, project: string | undefined): JobRecord['aliases'] {
  return { user: aliasOf(key, 'user', user), project: projectAlias(key, project) }
}

export function projectAlias(key: SiteKey, project: string | undefined): number | undefined {
  return project === undefined ? undefined : aliasOf(key, 'project', project)
}

function aliasOf({ privateKey }: SiteKey, kind: string, name: string): number {
  const claim = JSON.stringify(['peerbatch alias', kind, name])
  return createHmac('sha256', privateKey.raw).update(claim).digest().readUIntBE(0, 6)
}
