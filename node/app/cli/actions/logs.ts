/** `peerbatch logs`. Standard output gets the task's bytes exactly; every remark goes to standard error. */

import { ActionError } from '../../../base/errors.ts'
import type { Client } from '../../client/index.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { note, printJson } from '../output.ts'
import { drained } from '../pages.ts'
import { type LogPiece, readLog } from '../results/log-reader.ts'

interface LogsOptions extends ClientOptions {
  step?: string
  round?: number
  task?: number
  attempt?: number
  stderr?: boolean
  follow?: boolean
}

export async function run(jobId: string, options: LogsOptions): Promise<void> {
  const client = connect(options)
  await remarkOnChoice(client, jobId, options)
  const { step, round, task: index, attempt } = options
  const log = options.stderr ? 'stderr' : 'stdout'
  const pieces = readLog(client, { jobId, step, round, index, attempt, log }, options.follow)
  const notice = await (options.json ? printGathered(pieces) : printAsRead(pieces, options))
  if (notice) throw new ActionError(options.follow ? notice : `${notice}: try again, or add --follow to wait for it`)
}

async function remarkOnChoice(client: Client, jobId: string, { step, task }: LogsOptions): Promise<void> {
  const job = await client.call('job.get', { jobId })
  const { steps } = job.stepCount > 0 ? await client.call('job.steps', { jobId }) : { steps: [] }
  const shown = steps.find(({ name }) => name === (step ?? name))
  if (step === undefined && steps.length > 1) note(`showing the step ${shown?.name}: choose another with --step NAME`)
  const count = shown ? shown.taskCount / (shown.rounds ?? 1) : step === undefined ? job.taskCount : 0
  if (count > 1 && task === undefined) note(`showing the first of ${count} tasks: choose another with --task INDEX`)
}

/** Returns why the log stops short, if it does. So does `printGathered`. */
async function printAsRead(pieces: AsyncIterable<LogPiece>, { follow }: LogsOptions): Promise<string | null> {
  let shown: number | undefined
  let obstacle: string | null = null
  for await (const { attempt, bytes, ended, notice } of pieces) {
    if (notice && !obstacle && follow && !ended) note(`${notice}; waiting for it`)
    obstacle = notice
    if (attempt === 0 && ended) note('the task ended without starting, so it has no log')
    else if (attempt === 0 && shown === undefined) {
      note(follow ? 'waiting for the task to start' : 'the task has not started: add --follow to wait for it')
    } else if (shown && attempt > 0 && attempt !== shown) note(`attempt ${attempt} follows`)
    shown = attempt || (shown ?? 0)
    process.stdout.write(bytes)
    await drained()
  }
  return obstacle
}

/** The last attempt's log as a single page. */
async function printGathered(pieces: AsyncIterable<LogPiece>): Promise<string | null> {
  let gathered: Buffer[] = []
  let last: Omit<LogPiece, 'bytes'> | undefined
  for await (const { bytes, ...page } of pieces) {
    if (page.attempt !== last?.attempt) gathered = []
    if (bytes.length > 0) gathered.push(bytes)
    last = page
  }
  printJson({ text: Buffer.concat(gathered).toString(), ...last })
  return last?.notice ?? null
}
