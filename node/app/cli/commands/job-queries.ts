/** The commands that show jobs, their tasks and their results. */

import { type Command, Option } from 'commander'
import { RPC_ERROR, RpcError } from '../../../../protocols/rpc-errors.ts'
import { counted } from '../../../../protocols/units.ts'
import type { JobStatus, State, TaskStatus } from '../../client/index.ts'
import {
  describeCost,
  describeJobState,
  describeSlack,
  describeTaskState,
  endedTasks,
  runTimeOf,
  taskName,
} from '../../wording/status.ts'
import { type ClientOptions, connect, noteSiteWarnings } from '../connect.ts'
import { nonEmpty, seconds, taskReference, wholeNumber } from '../flag-values.ts'
import { type Cell, localTime, note, print, printJson, table } from '../output.ts'
import { pagesOf, printPagesAsJson, printPagesAsTable } from '../pages.ts'
import { describeJob } from '../results/job-tables.ts'
import { clientCommand, jobCommand } from './command.ts'
import { listGuests } from './lending.ts'

const STATES: State[] = ['pending', 'queued', 'running', 'succeeded', 'failed', 'cancelled']

export function declareJobQueries(program: Command): void {
  clientCommand(program, 'jobs', 'list jobs, newest first', '--state running', '--guests')
    .addOption(new Option('--state <state>', 'only jobs in this state').choices(STATES))
    .addOption(new Option('--guests', "other sites' jobs with tasks here, for the site's owner").conflicts('state'))
    .action((options) => (options.guests ? listGuests(options) : listJobs(options)))
  jobCommand(program, 'status', "show a job's state and progress", 'JOB').action(status)
  jobCommand(program, 'tasks', "list a job's tasks", 'JOB --state failed', 'JOB --csv > tasks.csv')
    .addOption(new Option('--state <state>', 'only tasks in this state').choices(STATES))
    .option('--step <name>', "only this step's tasks", nonEmpty)
    .addOption(new Option('--csv', 'a row for each task, with its parameters and what it used').conflicts('json'))
    .action(listTasks)
  jobCommand(program, 'wait', 'wait until a job ends, and exit by its result', 'JOB --timeout 2h')
    .option('--timeout <duration>', 'stop waiting after this long, with exit status 1; the job goes on', seconds)
    .action(async (job, options) => (await import('../actions/wait.ts')).run(job, options))
  jobCommand(program, 'logs', "print a task's standard output or error", 'JOB --task 7 --stderr --follow')
    .option('--step <name>', 'which step of a workflow (default: the first)', nonEmpty)
    .option('--round <number>', 'which round of a repeated step (default: the latest that has begun)', wholeNumber(1))
    .option('--task <index>', 'which task, as in 7 or fit/7 (default: the first)', taskReference)
    .option('--attempt <number>', 'which attempt (default: the one with the result, else the latest)', wholeNumber(1))
    .option('--stderr', 'standard error instead of standard output')
    .option('--follow', 'keep printing until the task ends')
    .action(async (job, options) => (await import('../actions/logs.ts')).run(job, { ...options, ...options.task }))
  jobCommand(program, 'fetch', "download a job's outputs", 'JOB --to results')
    .option(
      '--to <dir>',
      "a folder or s3://BUCKET/PREFIX: DIR/PATH for a job's only task, else DIR/[STEP/]INDEX/PATH",
      nonEmpty,
    )
    .option('--step <name>', "only this step's files", nonEmpty)
    .option(
      '--attempt <number>',
      'the files of this attempt of each task, such as one that failed before a retry',
      wholeNumber(1),
    )
    .addOption(new Option('--checkpoint', "each task's latest checkpoint, also while it runs").conflicts('attempt'))
    .option('--merge', "put every task's files straight into DIR, unless two would collide")
    .addOption(
      new Option('--in-place', 'carry out a `deliver` that the node left to this machine').conflicts([
        'to',
        'step',
        'attempt',
        'checkpoint',
        'merge',
      ]),
    )
    .action(async (job, options) => (await import('../actions/fetch.ts')).run(job, options))
  jobCommand(program, 'explain', "show a job's history: offers, refusals, moves and its expected start", 'JOB').action(
    explain,
  )
}

async function listJobs(options: ClientOptions & { state?: State }): Promise<void> {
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

async function status(jobId: string, options: ClientOptions): Promise<void> {
  const client = connect(options)
  const job = await client.call('job.get', { jobId })
  const workflow = job.stepCount > 0 ? await client.call('job.steps', { jobId }) : undefined
  // A node of an earlier release has no such method.
  const used = await client.call('job.usage', { jobId }).catch((error) => {
    if (!(error instanceof RpcError && error.code === RPC_ERROR.methodNotFound)) throw error
  })
  if (options.json) printJson({ ...job, ...workflow, ...used })
  else print(describeJob(job, workflow?.steps, used?.usage))
}

async function listTasks(
  jobId: string,
  options: ClientOptions & { state?: State; step?: string; csv?: boolean },
): Promise<void> {
  const { state, step } = options
  const client = connect(options)
  const pages = pagesOf((page) => client.call('job.tasks', { jobId, state, step, ...page }))
  if (options.json) return printPagesAsJson('tasks', pages)
  if (options.csv) return (await import('../results/task-csv.ts')).printTaskCsv(client, jobId, pages)
  await printPagesAsTable('tasks', pages, ['TASK', 'STATE', 'SITE', 'ATTEMPTS', 'EXIT', 'TIME', 'DETAILS'], rowOf)
}

function rowOf(task: TaskStatus): Cell[] {
  const parameters = Object.entries(task.parameters).map(([name, value]) => `${name}=${value}`)
  const details = [parameters.join(' '), task.reason, task.reusedFrom && `reused from ${task.reusedFrom}`]
    .filter(Boolean)
    .join(': ')
  return [taskName(task), describeTaskState(task), task.site, task.attempts, task.exitCode, runTimeOf(task), details]
}

async function explain(jobId: string, options: ClientOptions): Promise<void> {
  const client = connect(options)
  const explanation = await client.call('job.explain', { jobId })
  if (options.json) return printJson(explanation)
  const { job, events, omittedEvents, expectedStartAt } = explanation
  const workflow = job.stepCount > 0 ? await client.call('job.steps', { jobId }) : undefined
  const paragraphs = [
    describeJob(job, workflow?.steps),
    table(events.map(({ at, text }) => [localTime(at), text])),
    omittedEvents > 0 && `${counted(omittedEvents, 'event')} from the middle of this history are left out`,
    expectedStartAt && `expected start: ${localTime(expectedStartAt)}`,
  ]
  print(paragraphs.filter(Boolean).join('\n\n'))
}
