/** `peerbatch fetch`. It succeeds when it got what there is, and says so when that is not everything. */
import { mkdirSync } from 'node:fs'
import { type ClientOptions, connect } from '../connect.ts'
import { note, print, printJson } from '../output.ts'
import { endedTasks, hasEnded } from '../results/job-text.ts'
import { checkDestination, describeFetch, fetchOutputs, type TaskOutputs } from '../results/outputs.ts'

export async function run(
  jobId: string,
  options: ClientOptions & { to: string; merge?: boolean; step?: string },
): Promise<void> {
  const { to, merge, step, json } = options
  checkDestination(to)
  const client = connect(options)
  const job = await client.call('job.get', { jobId })
  const tasks: TaskOutputs[] = []
  const folder = await fetchOutputs(client, job, {
    to,
    merge,
    step,
    onTask: json ? (task) => tasks.push(task) : undefined,
  })
  mkdirSync(to, { recursive: true })
  if (json) printJson({ tasks, nextCursor: null })
  else print(describeFetch(folder, to))

  const { failed, cancelled } = job.counts
  const ofAll = `of ${job.taskCount} tasks`
  if (!hasEnded(job)) {
    note(`the job has not ended (${endedTasks(job)} ${ofAll} have): fetch again after \`peerbatch wait ${jobId}\``)
  }
  if (failed > 0) {
    note(
      `${failed} ${ofAll} failed, so files may be missing or partial: see \`peerbatch tasks ${jobId} --state failed\``,
    )
  }
  if (cancelled > 0) note(`${cancelled} ${ofAll} were cancelled, so files may be missing`)
}
