/** `peerbatch jobs` */
import type { JobStatus, State } from '../../client/index.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { localTime, note } from '../output.ts'
import { pagesOf, printPagesAsJson, printPagesAsTable } from '../pages.ts'
import { describeCost, describeJobState, describeSlack, endedTasks } from '../results/job-text.ts'
import { noteSiteWarnings } from '../site-warnings.ts'

export async function run(options: ClientOptions & { state?: State }): Promise<void> {
  const client = connect(options)
  const pages = pagesOf((page) => client.call('job.list', { state: options.state, ...page }))
  if (options.json) return printPagesAsJson('jobs', pages)
  const header = ['JOB', 'STATE', 'ENDED', 'FAILED', 'SUBMITTED', 'COST', 'SLACK', 'USER', 'NAME']
  const warnings: string[] = []
  await printPagesAsTable('jobs', pages, header, (job: JobStatus) => {
    if (job.warning) warnings.push(`warning: job ${job.jobId}: ${job.warning}`)
    return [
      job.jobId,
      describeJobState(job),
      `${endedTasks(job)}/${job.taskCount}`,
      job.counts.failed,
      localTime(job.submittedAt),
      describeCost(job)?.replace(' of ', '/') ?? null,
      describeSlack(job),
      job.user,
      job.name,
    ]
  })
  for (const warning of warnings) note(warning)
  await noteSiteWarnings(client)
}
