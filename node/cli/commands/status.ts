/** `peerbatch status`. Scripts poll it, so it imports little. */
import { type ClientOptions, connect } from '../connect.ts'
import { print, printJson } from '../output.ts'
import { describeJob } from '../results/job-text.ts'

export async function run(jobId: string, options: ClientOptions): Promise<void> {
  const job = await connect(options).call('job.get', { jobId })
  if (options.json) printJson(job)
  else print(describeJob(job))
}
