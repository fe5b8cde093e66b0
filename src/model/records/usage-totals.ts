/** What a job's tasks have used, so that its user learns how much to ask for. */
import type { TaskUsage } from '../../../protocols/outcome.ts'
import type { JobProgress, ResultRecord } from './home.ts'

export function addUsage(progress: JobProgress, { outcome, usedMs = 0 }: ResultRecord): void {
  const { result, stopped, usage, ranMs = 0 } = outcome
  if (usage?.cpuSeconds === undefined || (result !== 'succeeded' && result !== 'failed' && !stopped)) return
  progress.usage ??= { attempts: 0, cpuSeconds: 0, ranMs: 0, longestMs: 0, peakMemoryMiB: 0 }
  const totals = progress.usage
  totals.attempts++
  totals.cpuSeconds += usage.cpuSeconds
  totals.ranMs += ranMs
  totals.longestMs = Math.max(totals.longestMs, usedMs + ranMs)
  totals.peakMemoryMiB = Math.max(totals.peakMemoryMiB, usage.peakMemoryMiB ?? 0)
}

/** What two attempts have used, of which the later went on from the earlier's checkpoint. */
export function joinUsage(earlier: TaskUsage | undefined, later: TaskUsage | undefined): TaskUsage | undefined {
  if (!earlier || !later) return earlier ?? later
  const cpuMs = Math.round(1000 * ((earlier.cpuSeconds ?? 0) + (later.cpuSeconds ?? 0)))
  return {
    cpuSeconds: cpuMs / 1000 || undefined,
    peakMemoryMiB: Math.max(earlier.peakMemoryMiB ?? 0, later.peakMemoryMiB ?? 0) || undefined,
  }
}
