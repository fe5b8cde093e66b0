/** `peerbatch wait` */
import { ActionError } from '../../../base/errors.ts'
import { hasEnded } from '../../wording/status.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { print, printJson } from '../output.ts'
import { deliverIfPending } from '../results/pending-delivery.ts'
import { describeEnd, reportFailure, watchJob } from '../results/watch.ts'

export async function run(jobId: string, options: ClientOptions & { timeout?: number }): Promise<void> {
  const client = connect(options)
  const atFirst = await client.call('job.get', { jobId })
  const job = hasEnded(atFirst) ? atFirst : await watchJob(client, jobId, options.timeout)
  if (options.json) printJson(job)
  if (!hasEnded(job)) {
    const why = job.reason ? ` (${job.reason})` : ''
    throw new ActionError(`timed out while job ${jobId} is still ${job.state}${why}: it carries on, so wait again`)
  }
  await deliverIfPending(client, job)
  if (!options.json) print(describeEnd(job))
  await reportFailure(client, job)
}
