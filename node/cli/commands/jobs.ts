/** `peerbatch jobs` */
import type { JobStatus, State } from '../../client/index.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { localTime } from '../output.ts'
import { pagesOf, printPagesAsJson, printPagesAsTable } from '../pages.ts'
import { endedTasks } from '../results/job-text.ts'

export async function run(options: ClientOptions & { state?: State }): Promise<void> {
  const client = connect(options)
  const pages = pagesOf((page) => client.call('job.list', { state: options.state, ...page }))
  if (options.json) return printPagesAsJson('jobs', pages)
  await printPagesAsTable('jobs', pages, ['JOB', 'STATE', 'ENDED', 'FAILED', 'SUBMITTED', 'NAME'], (job: JobStatus) => [
    job.jobId,
    job.state,
    `${endedTasks(job)}/${job.taskCount}`,
    job.counts.failed,
    localTime(job.submittedAt),
    job.name,
  ])
}
