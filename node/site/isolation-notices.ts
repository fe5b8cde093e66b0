/** What a running node says of its isolation. A site that only its owner uses is not troubled with it. */
import type { Check } from '../base/check.ts'
import { reportIsolation } from '../execution/isolation/report.ts'
import type { Site } from './site.ts'

/** `none` is the owner's own choice, and no lasting warning. */
export function isolationWarnings(site: Site): string[] {
  if (site.config.isolation.kind === 'none') return []
  return checksOf(site).flatMap(({ status, message }) => (status === 'ok' ? [] : message))
}

export function logIsolation(site: Site): void {
  for (const { status, message } of checksOf(site)) site.log[status === 'ok' ? 'info' : 'warn'](message)
}

function checksOf({ config, storage, isolation }: Site): Check[] {
  return config.guests.sites !== 'none' || storage.users.count > 0 ? reportIsolation(config, isolation) : []
}
