/** `peerbatch fetch`. It succeeds when it got what there is, and says so when that is not everything. */

import { counted } from '../../../../protocols/units.ts'
import { InputError } from '../../../base/errors.ts'
import { endedTasks, hasEnded } from '../../wording/status.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { note, print, printJson } from '../output.ts'
import { fetchCheckpoints } from '../results/checkpoints.ts'
import { checkDestination, type Destination, describeFetch, fetchOutputs, makeDestination } from '../results/outputs.ts'
import { deliverIfPending } from '../results/pending-delivery.ts'

type FetchOptions = ClientOptions & Partial<Destination> & { inPlace?: boolean }

export async function run(jobId: string, given: FetchOptions): Promise<void> {
  const { to, attempt, json } = given
  if (given.inPlace) return fetchInPlace(jobId, given)
  if (to === undefined) throw new InputError('name a folder with --to, as in --to results')
  const options = { ...given, to }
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

async function fetchInPlace(jobId: string, options: ClientOptions): Promise<void> {
  const client = connect(options)
  const job = await client.call('job.get', { jobId })
  if (!(await deliverIfPending(client, job))) {
    throw new InputError(
      `job ${jobId} left nothing for this account and machine to deliver: fetch it with --to, ` +
        `or run \`peerbatch retry ${jobId}\` if the node's own delivery failed`,
    )
  }
  if (!hasEnded(job)) note(`the job has not ended: \`peerbatch wait ${jobId}\` delivers the rest`)
}
