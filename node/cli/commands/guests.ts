/** `peerbatch jobs --guests` */
import { type ClientOptions, connect } from '../connect.ts'
import { localTime, note, print, printJson, table } from '../output.ts'

export async function run(options: ClientOptions): Promise<void> {
  const { jobs } = await connect(options).call('guest.list', {})
  if (options.json) return printJson({ jobs })
  if (jobs.length === 0) return note('no guests')
  const rows = jobs.map((job) => [
    ...[job.jobId, job.site, job.user, job.queued, job.running, job.cpus, job.gpus],
    ...[localTime(job.acceptedAt), job.program],
  ])
  print(table([['JOB', 'SITE', 'USER', 'QUEUED', 'RUNNING', 'CPUS', 'GPUS', 'ACCEPTED', 'PROGRAM'], ...rows]))
}
