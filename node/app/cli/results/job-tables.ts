/** A job's status as `peerbatch status` prints it: its facts, its steps and its sites. */
import type { JobStatus, Result } from '../../../../protocols/rpc.ts'
import { counted, formatDuration, formatSize } from '../../../../protocols/units.ts'
import {
  describeCost,
  describeCounts,
  describeDuration,
  describeJobState,
  describeMargin,
  describeRate,
} from '../../wording/status.ts'
import { type Cell, localTime, table } from '../output.ts'

type Usage = Result<'job.usage'>['usage']
type Steps = Result<'job.steps'>['steps']

export function describeJob(job: JobStatus, steps?: Steps, usage: Usage = []): string {
  const now = new Date().toISOString()
  const facts: Cell[][] = [
    ['job', job.jobId],
    ['name', job.name],
    ['state', describeJobState(job)],
    ['reason', job.reason],
    ['warning', job.warning],
    ['tasks', `${job.taskCount}: ${describeCounts(job.counts)}`],
    ['submitted', localTime(job.submittedAt)],
    [
      'expected',
      job.expectedEndAt && `${localTime(job.expectedEndAt)}, in ${describeDuration(now, job.expectedEndAt)}`,
    ],
    ['ended', job.endedAt && `${localTime(job.endedAt)}, after ${describeDuration(job.submittedAt, job.endedAt)}`],
    ['deadline', job.deadlineAt && [localTime(job.deadlineAt), describeMargin(job)].filter(Boolean).join(', ')],
    ['cost', describeCost(job)],
    ...job.siteCaps.map(({ site, usedSeconds, capSeconds }) => [
      'cap',
      `${formatDuration(usedSeconds)} of ${formatDuration(capSeconds)} CPU time used at ${site}`,
    ]),
    ...usage.map((entry) => ['used', describeUsage(entry)]),
  ]
  const tables = [facts.filter(([, value]) => value !== null)]
  if (steps) tables.push(stepRows(steps))
  if (job.sites.length > 0) tables.push(siteRows(job))
  return tables.map(table).join('\n\n')
}

/** As in `0.9 of 4 CPUs on average; memory up to 1.2 GiB of 8 GiB; time up to 5m of 2h`. */
function describeUsage({
  step,
  cpuSeconds,
  runSeconds,
  longestSeconds,
  peakMemoryMiB,
  requested,
}: Usage[number]): string {
  const { cpus, memoryMiB, timeSeconds } = requested
  const size = (mebibytes: number): string => formatSize(mebibytes * 2 ** 20)
  const parts = [
    runSeconds > 0 && `${Number((cpuSeconds / runSeconds).toFixed(2))} of ${counted(cpus, 'CPU')} on average`,
    peakMemoryMiB && `memory up to ${size(peakMemoryMiB)}${memoryMiB ? ` of ${size(memoryMiB)}` : ''}`,
    `time up to ${formatDuration(longestSeconds)}${timeSeconds ? ` of ${formatDuration(timeSeconds)}` : ''}`,
  ]
  return `${step === null ? '' : `${step}: `}${parts.filter(Boolean).join('; ')}`
}

function stepRows(steps: Steps): Cell[][] {
  const rows = steps.map(({ name, state, round, rounds, counts, reason }) => {
    return [name, state, rounds && `${round}/${rounds}`, describeCounts(counts), reason ?? '']
  })
  const repeats = steps.some(({ rounds }) => rounds !== null)
  return [['STEP', 'STATE', 'ROUND', 'TASKS', 'DETAILS'], ...rows].map((row) => (repeats ? row : row.toSpliced(2, 1)))
}

/** Only a bag has objectives and rates. */
function siteRows({ sites, taskCount, stepCount }: JobStatus): Cell[][] {
  const rows = sites.map(({ name, queued, running, succeeded, failed, objective, tasksPerSecond }) => {
    return [name, queued, running, succeeded, failed, objective, tasksPerSecond && describeRate(tasksPerSecond)]
  })
  const header = ['SITE', 'QUEUED', 'RUNNING', 'SUCCEEDED', 'FAILED', 'OBJECTIVE', 'RATE']
  return [header, ...rows].map((row) => (taskCount > 1 && stepCount === 0 ? row : row.slice(0, -2)))
}
