/** What a job's tasks have used, so that its user learns how much to ask for. */
import type { Outcome } from '../../../protocols/outcome.ts'
import type { JobProgress } from './home.ts'

export function addUsage(progress: JobProgress, { result, usage, ranMs = 0 }: Outcome): void {
  if (usage?.cpuSeconds === undefined || (result !== 'succeeded' && result !== 'failed')) return
  progress.usage ??= { attempts: 0, cpuSeconds: 0, ranMs: 0, longestMs: 0, peakMemoryMiB: 0 }
  const totals = progress.usage
  totals.attempts++
  totals.cpuSeconds += usage.cpuSeconds
  totals.ranMs += ranMs
  totals.longestMs = Math.max(totals.longestMs, ranMs)
  totals.peakMemoryMiB = Math.max(totals.peakMemoryMiB, usage.peakMemoryMiB ?? 0)
}
