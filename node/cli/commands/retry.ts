/** `peerbatch retry` */

import { counted } from '../../../protocols/units.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { print, printJson } from '../output.ts'

export async function run(jobId: string, options: ClientOptions & { time?: number; mem?: number }): Promise<void> {
  const { time: timeSeconds, mem: memoryMiB } = options
  const resources = timeSeconds === undefined && memoryMiB === undefined ? undefined : { timeSeconds, memoryMiB }
  const result = await connect(options).call('job.retry', { jobId, resources })
  if (options.json) printJson(result)
  else if (result.retried === 0) print(`job ${jobId} has no failed task to retry`)
  else print(`retrying ${counted(result.retried, 'task')} of job ${jobId}`)
}
