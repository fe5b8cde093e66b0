/** `peerbatch status`. Scripts poll it, so it imports little. */
import { type ClientOptions, connect } from '../connect.ts'
import { print, printJson } from '../output.ts'
import { describeJob } from '../results/job-text.ts'

export async function run(jobId: string, options: ClientOptions): Promise<void> {
  const client = connect(options)
  const job = await client.call('job.get', { jobId })
  const workflow = job.stepCount > 0 ? await client.call('job.steps', { jobId }) : undefined
  if (options.json) printJson({ ...job, ...workflow })
  else print(describeJob(job, workflow?.steps))
}
