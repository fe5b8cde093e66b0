/** Reads a Standard Workload Format log as jobs for given sites. Every row becomes a job or is counted as skipped. */
import { InputError } from '../../node/base/errors.ts'
import { LineError, readLines } from './lines.ts'
import { FIELD, field, type Row, SwfRows } from './swf-rows.ts'

/** A replay holds every job in memory. */
export const MAX_JOBS = 2_000_000

const SKIP_CAUSES = {
  noRunTime: 'with no run time',
  noCpus: 'with no CPUs',
  noSubmitTime: 'with no submit time',
  tooWide: 'wider than every site',
} as const

type SkipCause = keyof typeof SKIP_CAUSES

/** Rows by the first cause that applies. */
export type Skipped = Record<SkipCause, number>

/** Its times are the log's own seconds. */
export interface TraceJob {
  id: number
  /** A position in the list of sites, from 0. */
  home: number
  cpus: number
  submitSeconds: number
  /** Already cut to the limit. The scheduler never sees it. */
  runSeconds: number
  limitSeconds: number
  /** The log's numbers for the user and the program, or -1. Those that it names have numbers below that. */
  user: number
  program: number
}

export interface Trace {
  /** By submit time, then id, then place in the file. Never empty. */
  jobs: TraceJob[]
  skipped: Skipped
}

const NO_HOME = -1

/** `sites` holds each site's CPUs. */
export async function readSwf(path: string, sites: number[]): Promise<Trace> {
  const widest = Math.max(...sites)
  const rows = new SwfRows()
  const jobs: TraceJob[] = []
  const skipped: Skipped = { noRunTime: 0, noCpus: 0, noSubmitTime: 0, tooWide: 0 }
  const lines = await readLines(path, (line) => {
    const row = rows.parse(line)
    if (!row) return
    const cause = whySkipped(row, widest)
    if (cause) skipped[cause]++
    else if (jobs.push(jobOf(row, sites.length)) > MAX_JOBS) {
      throw new LineError(`the log has more than ${MAX_JOBS} jobs: cut it before this line, and replay each part`)
    }
  })
  if (jobs.length === 0) throw new InputError(`${path}:${Math.max(lines, 1)}: ${whyNoJobs(skipped)}`)

  jobs.sort((a, b) => a.submitSeconds - b.submitSeconds || a.id - b.id)
  for (const [at, job] of jobs.entries()) if (job.home === NO_HOME) job.home = at % sites.length
  return { jobs, skipped }
}

export function countSkipped(skipped: Skipped): number {
  return Object.values(skipped).reduce((sum, count) => sum + count)
}

/** As in `8 with no run time, 1 wider than every site`. */
export function describeSkipped(skipped: Skipped): string {
  return (Object.keys(SKIP_CAUSES) as SkipCause[])
    .filter((cause) => skipped[cause] > 0)
    .map((cause) => `${skipped[cause]} ${SKIP_CAUSES[cause]}`)
    .join(', ')
}

function whySkipped(row: Row, widestCpus: number): SkipCause | undefined {
  if (field(row, FIELD.run) <= 0) return 'noRunTime'
  if (cpusOf(row) <= 0) return 'noCpus'
  if (field(row, FIELD.submit) < 0) return 'noSubmitTime'
  return cpusOf(row) > widestCpus ? 'tooWide' : undefined
}

function cpusOf(row: Row): number {
  const requested = field(row, FIELD.requestedCpus)
  return Math.ceil(requested > 0 ? requested : field(row, FIELD.allocatedCpus))
}

function jobOf(row: Row, siteCount: number): TraceJob {
  const run = field(row, FIELD.run)
  const limit = field(row, FIELD.limit) > 0 ? field(row, FIELD.limit) : run
  const partition = field(row, FIELD.partition)
  return {
    id: field(row, FIELD.id),
    home: partition > 0 ? (partition - 1) % siteCount : NO_HOME,
    cpus: cpusOf(row),
    submitSeconds: toTheMillisecond(field(row, FIELD.submit)),
    runSeconds: toTheMillisecond(Math.max(Math.min(run, limit), 0.001)),
    limitSeconds: toTheMillisecond(Math.max(limit, 0.001)),
    user: field(row, FIELD.user),
    program: field(row, FIELD.program),
  }
}

/** The virtual clock ticks no finer. */
export function toTheMillisecond(seconds: number): number {
  return Number.isInteger(seconds) ? seconds : Math.round(seconds * 1000) / 1000
}

function whyNoJobs(skipped: Skipped): string {
  if (countSkipped(skipped) === 0) {
    return 'the file ends without a job: give an SWF log, which has one job a line as 18 numbers'
  }
  const fix =
    skipped.tooWide > 0
      ? 'give larger --sites'
      : 'a job needs a submit time in field 2, a run time in field 4, and CPUs in field 8 or 5'
  return `the file ends without a usable job (${describeSkipped(skipped)}): ${fix}`
}
