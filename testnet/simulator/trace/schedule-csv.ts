/** Writes a schedule as CSV, one row a job, in the log's own seconds and exact enough to recompute the metrics. */
import { writeFile } from 'node:fs/promises'
import { ActionError, errorMessage } from '../../../node/base/errors.ts'
import type { Schedule, TraceJob } from '../../traces/trace.ts'

const CHUNK_LENGTH = 65_536

export async function writeScheduleCsv(path: string, jobs: TraceJob[], schedule: Schedule): Promise<void> {
  try {
    await writeFile(path, chunks(jobs, schedule))
  } catch (error) {
    throw new ActionError(`cannot write the schedule to ${path}: ${errorMessage(error)}`)
  }
}

function* chunks(jobs: TraceJob[], schedule: Schedule): Generator<string> {
  let chunk = 'id,home,site,cpus,submit,start,end\n'
  for (const [at, job] of jobs.entries()) {
    const start = schedule.startSeconds[at] ?? Number.NaN
    const site = Number.isNaN(start) ? '' : (schedule.site[at] ?? job.home) + 1
    const times = [job.submitSeconds, start, start + job.runSeconds].map(secondsCell)
    chunk += `${job.id},${job.home + 1},${site},${job.cpus},${times.join(',')}\n`
    if (chunk.length >= CHUNK_LENGTH) {
      yield chunk
      chunk = ''
    }
  }
  yield chunk
}

function secondsCell(seconds: number): string {
  return Number.isNaN(seconds) ? '' : String(Math.round(seconds * 1000) / 1000)
}
