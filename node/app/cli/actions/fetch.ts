/** `peerbatch fetch`. It succeeds when it got what there is, and says so when that is not everything. */

import { counted } from '../../../../protocols/units.ts'
import { endedTasks, hasEnded } from '../../wording/status.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { note, print, printJson } from '../output.ts'
import { fetchCheckpoints } from '../results/checkpoints.ts'
import { checkDestination, type Destination, describeFetch, fetchOutputs, makeDestination } from '../results/outputs.ts'

export async function run(jobId: string, options: ClientOptions & Destination): Promise<void> {
  const { to, attempt, json } = options
  await checkDestination(to)
  const client = connect(options)
  const job = await client.call('job.get', { jobId })
  const fetched = await (options.checkpoint ? fetchCheckpoints : fetchOutputs)(client, job, options)
  makeDestination(to)
  if (json) printJson({ tasks: fetched.tasks, nextCursor: null })
  else print(describeFetch(fetched, to))
  if (options.checkpoint) return
  if (attempt) return note(`these are the files of attempt ${attempt}, of ${counted(fetched.tasks.length, 'task')}`)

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
