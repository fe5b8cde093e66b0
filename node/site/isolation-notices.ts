/** What a running node says of its isolation. A site that only its owner uses is not troubled with it. */
import { describeIsolation } from '../isolation/report.ts'
import type { Site } from './site.ts'

export function isolationWarnings(site: Site): string[] {
  return isShared(site) && site.isolation.trouble ? [describeIsolation(site.isolation)] : []
}

export function logIsolation(site: Site): void {
  const { kind } = site.isolation.terms
  if (isShared(site)) site.log[kind && kind !== 'none' ? 'info' : 'warn'](describeIsolation(site.isolation))
}

function isShared({ config, storage }: Site): boolean {
  const hasLocalRunner = config.runners.some(({ kind }) => kind === 'local')
  return hasLocalRunner && (config.guests.sites !== 'none' || storage.users.count > 0)
}
