/** What time on an instance costs. */
import type { Catalog } from '../../../protocols/cloud.ts'

export const HOUR_MS = 3_600_000

function billedMs({ periodSeconds, minimumSeconds }: Catalog['billing'], usedMs: number): number {
  return 1000 * Math.max(minimumSeconds, periodSeconds * Math.ceil(usedMs / 1000 / periodSeconds))
}

export function costUsd(billing: Catalog['billing'], usdPerHour: number, usedMs: number): number {
  return (usdPerHour * billedMs(billing, usedMs)) / HOUR_MS
}
