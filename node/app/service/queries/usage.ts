/** What a job's tasks have used, beside what they ask for. */

import { specOfStep } from '../../../../protocols/job-parts.ts'
import type { Result } from '../../../../protocols/rpc.ts'
import { type OfJob, type QueryComponents, recordOf } from '../lookup.ts'
import { groupsOf } from './task-groups.ts'

type Entry = Result<'job.usage'>['usage'][number]

export function usage(site: QueryComponents, { jobId }: OfJob): Result<'job.usage'> {
  const { spec } = recordOf(site, jobId)
  const entries = new Map<string | null, Entry>()
  for (const { stage, progress } of groupsOf(site, jobId)) {
    if (!progress.usage) continue
    const { attempts, cpuSeconds, ranMs, longestMs, peakMemoryMiB } = progress.usage
    const step = stage?.step ?? null
    const { cpus = 1, memoryMiB, timeSeconds } = (stage ? specOfStep(spec, stage.step) : spec).resources
    const earlierRounds = entries.get(step)
    entries.set(step, {
      step,
      attempts: attempts + (earlierRounds?.attempts ?? 0),
      cpuSeconds: cpuSeconds + (earlierRounds?.cpuSeconds ?? 0),
      runSeconds: ranMs / 1000 + (earlierRounds?.runSeconds ?? 0),
      longestSeconds: Math.max(longestMs / 1000, earlierRounds?.longestSeconds ?? 0),
      peakMemoryMiB: Math.max(peakMemoryMiB, earlierRounds?.peakMemoryMiB ?? 0) || null,
      requested: { cpus, memoryMiB: memoryMiB || null, timeSeconds: timeSeconds ?? null },
    })
  }
  return { usage: [...entries.values()] }
}
