/** The commands that change a submitted job. */

import { type Command, Option } from 'commander'
import { counted } from '../../../../protocols/units.ts'
import { InputError } from '../../../base/errors.ts'
import { placementOf } from '../../../documents/drafts/job-flags.ts'
import { type JobStatus, RPC_ERROR, RpcError } from '../../client/index.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { exitStatusOf } from '../exit.ts'
import {
  age,
  deadline,
  dollars,
  goal,
  mebibytes,
  nonEmpty,
  orNone,
  repeated,
  seconds,
  siteCap,
} from '../flag-values.ts'
import { note, print, printJson } from '../output.ts'
import { describeJob } from '../results/job-tables.ts'
import { secretValues } from '../secret-values.ts'
import type { SpecFlags } from '../submission/spec-flags.ts'
import { clientCommand, jobCommand } from './command.ts'

export function declareJobChanges(program: Command): void {
  clientCommand(program, 'cancel', 'cancel the tasks that have not ended', 'JOB OTHER-JOB')
    .argument('<job...>', 'job ids')
    .action(cancel)
  jobCommand(
    program,
    'retry',
    "run a job's failed tasks again, and then what they had stopped",
    'JOB --time 4h --mem 8G',
  )
    .option('--time <duration>', 'a new time limit', seconds)
    .option('--mem <size>', 'a new amount of memory', mebibytes)
    .option('--disk <size>', 'a new amount of disk', mebibytes)
    .option(
      '--site <name>',
      `a site that may run them, or "any", in place of the job's (repeatable)`,
      repeated(nonEmpty),
    )
    .option('--exclude-site <name>', 'one more site that may not (repeatable)', repeated(nonEmpty))
    .option('--secret <name>', 'a secret of the job, to take from this shell again (repeatable)', repeated(nonEmpty))
    .action(retry)
  jobCommand(
    program,
    'update',
    "change an unfinished job's deadline, budget, goal or caps",
    'JOB --deadline 3h --budget 12.50',
  )
    .option('--deadline <time|none>', 'as in 3h from now, or "2027-03-01 18:00" in local time', orNone(deadline))
    .option('--budget <usd>', 'the new total in US dollars, with what is already spent', dollars)
    .option('--goal <goal>', 'cheapest, safest or fastest', goal)
    .option('--site-cap <site=time|none>', 'the new total of CPU time there (repeatable)', repeated(siteCap))
    .action(update)
  clientCommand(
    program,
    'delete',
    'delete ended jobs with their outputs and logs',
    'JOB',
    "--state failed --older-than 30d --name 'test-*'",
  )
    .argument('[job...]', 'job ids')
    .addOption(new Option('--state <state...>', 'the jobs in this state').choices(['succeeded', 'failed', 'cancelled']))
    .option('--older-than <duration>', 'the jobs that ended more than this long ago, as in 30d', age)
    .option(
      '--name <pattern>',
      'the jobs with this name, in which * and ? stand for any text and any character',
      nonEmpty,
    )
    .option('--user <name>', "for the site's owner: this user's jobs, and not your own", nonEmpty)
    .option('--yes', 'delete the jobs that match without asking')
    .addOption(new Option('--dry-run', 'only list the jobs').conflicts('yes'))
    .action(async (jobs: string[], options) => (await import('../actions/delete.ts')).run(jobs, options))
}

/** One wrong id does not spare the other jobs. */
async function cancel(jobIds: string[], options: ClientOptions): Promise<void> {
  const client = connect(options)
  const jobs: JobStatus[] = []
  for (const jobId of jobIds) {
    try {
      const job = await client.call('job.cancel', { jobId })
      jobs.push(job)
      if (!options.json) print(describeCancel(job))
    } catch (error) {
      if (!(error instanceof RpcError) || error.code === RPC_ERROR.unauthorized || jobIds.length === 1) throw error
      note(`error: ${jobId}: ${error.message}`)
      process.exitCode = exitStatusOf(error)
    }
  }
  if (options.json) printJson(jobIds.length === 1 ? jobs[0] : { jobs })
}

function describeCancel({ jobId, state, warning }: JobStatus): string {
  if (state === 'succeeded' || state === 'failed') return `job ${jobId} had already ${state}`
  if (state === 'cancelled' && warning) return `job ${jobId} is cancelled here; ${warning}`
  return state === 'cancelled' ? `job ${jobId} is cancelled` : `job ${jobId} is being cancelled`
}

type RetryOptions = ClientOptions & Pick<SpecFlags, 'time' | 'mem' | 'disk' | 'site' | 'excludeSite' | 'secret'>

async function retry(jobId: string, options: RetryOptions): Promise<void> {
  const { time: timeSeconds, mem: memoryMiB, disk: diskMiB } = options
  const resources =
    (timeSeconds ?? memoryMiB ?? diskMiB) === undefined ? undefined : { timeSeconds, memoryMiB, diskMiB }
  const placement = options.site || options.excludeSite ? placementOf(options) : undefined
  const secrets = options.secret && secretValues(options.secret)
  const result = await connect(options).call('job.retry', { jobId, resources, placement, secrets })
  if (options.json) printJson(result)
  else if (result.retried === 0) print(`job ${jobId} has no failed task to retry`)
  else print(`retrying ${counted(result.retried, 'task')} of job ${jobId}`)
  for (const remark of result.remarks ?? []) note(remark)
}

type UpdateOptions = ClientOptions & Pick<SpecFlags, 'budget' | 'goal' | 'siteCap'> & { deadline?: string | false }

async function update(jobId: string, options: UpdateOptions): Promise<void> {
  const { deadline, budget: budgetUsd, goal, siteCap } = options
  if (deadline === undefined && budgetUsd === undefined && !goal && !siteCap) {
    throw new InputError('nothing to change: give --deadline, --budget, --goal or --site-cap')
  }
  const siteCaps = siteCap && Object.fromEntries(siteCap)
  const changes = { deadline: deadline === false ? null : deadline, budgetUsd, goal, siteCaps }
  const job = await connect(options).call('job.update', { jobId, ...changes })
  if (options.json) printJson(job)
  else print(describeJob(job))
  for (const remark of job.remarks) note(remark)
}
