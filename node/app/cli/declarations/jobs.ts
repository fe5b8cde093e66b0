import { type Command, Option } from 'commander'
import type { State } from '../../../../protocols/rpc.ts'
import {
  deadlineOrNone,
  dollars,
  goal,
  mebibytes,
  nonEmpty,
  repeated,
  seconds,
  siteCap,
  taskName,
  wholeNumber,
} from '../flag-values.ts'
import { clientCommand } from './command.ts'

const STATES: State[] = ['pending', 'queued', 'running', 'succeeded', 'failed', 'cancelled']
const JOB = 'a job id, as submit prints it'

export function declareJobQueries(program: Command): void {
  clientCommand(program, 'jobs', 'list jobs, newest first', '--state running', '--guests')
    .addOption(new Option('--state <state>', 'only jobs in this state').choices(STATES))
    .addOption(new Option('--guests', "other sites' jobs with tasks here, for the site's owner").conflicts('state'))
    .action(async (options) =>
      (await (options.guests ? import('../commands/guests.ts') : import('../commands/jobs.ts'))).run(options),
    )
  clientCommand(program, 'status', "show a job's state and progress", 'JOB')
    .argument('<job>', JOB)
    .action(async (job, options) => (await import('../commands/status.ts')).run(job, options))
  clientCommand(program, 'tasks', "list a job's tasks", 'JOB --state failed')
    .argument('<job>', JOB)
    .addOption(new Option('--state <state>', 'only tasks in this state').choices(STATES))
    .option('--step <name>', "only this step's tasks", nonEmpty)
    .action(async (job, options) => (await import('../commands/tasks.ts')).run(job, options))
  clientCommand(program, 'wait', 'wait until a job ends, and exit by its result', 'JOB --timeout 2h')
    .argument('<job>', JOB)
    .option('--timeout <duration>', 'stop waiting after this long, with exit status 1; the job goes on', seconds)
    .action(async (job, options) => (await import('../commands/wait.ts')).run(job, options))
  clientCommand(program, 'logs', "print a task's standard output or error", 'JOB --task 7 --stderr --follow')
    .argument('<job>', JOB)
    .option('--step <name>', 'which step of a workflow (default: the first)', nonEmpty)
    .option('--round <number>', 'which round of a repeated step (default: the latest that has begun)', wholeNumber(1))
    .option('--task <index>', 'which task, as in 7 or fit/7 (default: the first)', taskName)
    .option('--attempt <number>', 'which attempt (default: the one with the result, else the latest)', wholeNumber(1))
    .option('--stderr', 'standard error instead of standard output')
    .option('--follow', 'keep printing until the task ends')
    .action(async (job, options) => (await import('../commands/logs.ts')).run(job, { ...options, ...options.task }))
  clientCommand(program, 'fetch', "download a job's outputs", 'JOB --to results')
    .argument('<job>', JOB)
    .requiredOption('--to <dir>', "where they go: DIR/PATH for a job's only task, else DIR/[STEP/]INDEX/PATH", nonEmpty)
    .option('--step <name>', "only this step's files", nonEmpty)
    .option(
      '--attempt <number>',
      'the files of this attempt of each task, such as one that failed before a retry',
      wholeNumber(1),
    )
    .option('--merge', "put every task's files straight into DIR, unless two would collide")
    .action(async (job, options) => (await import('../commands/fetch.ts')).run(job, options))
  clientCommand(program, 'explain', "show a job's history: offers, refusals, moves and its expected start", 'JOB')
    .argument('<job>', JOB)
    .action(async (job, options) => (await import('../commands/explain.ts')).run(job, options))
}

export function declareJobActions(program: Command): void {
  clientCommand(program, 'cancel', 'cancel the tasks that have not ended', 'JOB OTHER-JOB')
    .argument('<job...>', 'job ids')
    .action(async (jobs, options) => (await import('../commands/cancel.ts')).run(jobs, options))
  clientCommand(
    program,
    'retry',
    "run a job's failed tasks again, and then what they had stopped",
    'JOB --time 4h --mem 8G',
  )
    .argument('<job>', JOB)
    .option('--time <duration>', 'a new time limit', seconds)
    .option('--mem <size>', 'a new amount of memory', mebibytes)
    .option(
      '--site <name>',
      `a site that may run them, or "any", in place of the job's (repeatable)`,
      repeated(nonEmpty),
    )
    .option('--exclude-site <name>', 'one more site that may not (repeatable)', repeated(nonEmpty))
    .action(async (job, options) => (await import('../commands/retry.ts')).run(job, options))
  clientCommand(
    program,
    'update',
    "change an unfinished job's deadline, budget, goal or caps",
    'JOB --deadline 3h --budget 12.50',
  )
    .argument('<job>', JOB)
    .option('--deadline <time|none>', 'as in 3h from now, or "2027-03-01 18:00" in local time', deadlineOrNone)
    .option('--budget <usd>', 'the new total in US dollars, with what is already spent', dollars)
    .option('--goal <goal>', 'cheapest, safest or fastest', goal)
    .option('--site-cap <site=time|none>', 'the new total of CPU time there (repeatable)', repeated(siteCap))
    .action(async (job, options) => (await import('../commands/update.ts')).run(job, options))
  clientCommand(program, 'delete', 'delete an ended job with its outputs and logs', 'JOB')
    .argument('<job>', JOB)
    .action(async (job, options) => (await import('../commands/delete.ts')).run(job, options))
}
