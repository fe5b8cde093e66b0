/** `peerbatch delete` */
import { type ClientOptions, connect } from '../connect.ts'
import { note, print, printJson } from '../output.ts'

export async function run(jobId: string, options: ClientOptions): Promise<void> {
  const result = await connect(options).call('job.delete', { jobId })
  if (options.json) printJson(result)
  else print(`deleted job ${result.jobId}`)
  if (result.unconfirmed.length === 0) return
  note(
    `not yet confirmed by ${result.unconfirmed.join(', ')}: a host that is away or must upgrade is told when it is back`,
  )
}
