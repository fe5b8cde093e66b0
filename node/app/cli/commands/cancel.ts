/** `peerbatch cancel`. One wrong id does not spare the other jobs. */
import { type JobStatus, RPC_ERROR, RpcError } from '../../client/index.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { exitStatusOf } from '../exit.ts'
import { note, print, printJson } from '../output.ts'

export async function run(jobIds: string[], options: ClientOptions): Promise<void> {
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
