/** How the figures of a replay are written for people. A figure that does not exist is a dash. */

import { sum } from '../../statistics.ts'
import { countSkipped, describeSkipped, type Skipped } from '../../traces/swf.ts'

export function figure(value: number, decimals = 0, unit = ''): string {
  if (!Number.isFinite(value)) return '-'
  return value.toLocaleString('en-US', { minimumFractionDigits: decimals, maximumFractionDigits: decimals }) + unit
}

/** Always in seconds, so that a column of them compares at a glance. */
export function inSeconds(seconds: number): string {
  return figure(seconds, seconds < 100 ? 1 : 0, ' s')
}

export function percent(share: number): string {
  return figure(share * 100, 1, '%')
}

/** As in `1 job` and `28,467 jobs`. */
export function amount(count: number, noun: string): string {
  return `${figure(count)} ${noun}${count === 1 ? '' : 's'}`
}

export function describeWorkload(jobs: number, skipped: Skipped, sites: number[]): string {
  const workload = `${amount(jobs, 'job')} on ${amount(sites.length, 'site')} with ${amount(sum(sites), 'CPU')}`
  const rows = countSkipped(skipped)
  return rows === 0 ? workload : `${workload}; skipped ${amount(rows, 'row')} (${describeSkipped(skipped)})`
}
