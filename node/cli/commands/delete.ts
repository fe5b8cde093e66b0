/** `peerbatch delete` */
import { type ClientOptions, connect } from '../connect.ts'
import { print, printJson } from '../output.ts'

export async function run(jobId: string, options: ClientOptions): Promise<void> {
  const result = await connect(options).call('job.delete', { jobId })
  if (options.json) printJson(result)
  else print(`deleted job ${result.jobId}`)
}
