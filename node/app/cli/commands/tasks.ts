/** `peerbatch tasks` */
import type { State, TaskStatus } from '../../client/index.ts'
import { type ClientOptions, connect } from '../connect.ts'
import type { Cell } from '../output.ts'
import { pagesOf, printPagesAsJson, printPagesAsTable } from '../pages.ts'
import { describeDuration, describeTaskState, taskName } from '../results/job-text.ts'

export async function run(jobId: string, options: ClientOptions & { state?: State; step?: string }): Promise<void> {
  const { state, step } = options
  const client = connect(options)
  const pages = pagesOf((page) => client.call('job.tasks', { jobId, state, step, ...page }))
  if (options.json) return printPagesAsJson('tasks', pages)
  await printPagesAsTable('tasks', pages, ['TASK', 'STATE', 'SITE', 'ATTEMPTS', 'EXIT', 'TIME', 'DETAILS'], rowOf)
}

function rowOf(task: TaskStatus): Cell[] {
  const until = task.state === 'running' ? (task.silentSince ?? new Date().toISOString()) : task.endedAt
  const time = task.startedAt && until && describeDuration(task.startedAt, until)
  const parameters = Object.entries(task.parameters).map(([name, value]) => `${name}=${value}`)
  const details = [parameters.join(' '), task.reason].filter(Boolean).join(': ')
  return [taskName(task), describeTaskState(task), task.site, task.attempts, task.exitCode, time, details]
}
