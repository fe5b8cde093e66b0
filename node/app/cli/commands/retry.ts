/** `peerbatch retry` */

import type { Placement } from '../../../../protocols/job-spec.ts'
import { counted } from '../../../../protocols/units.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { note, print, printJson } from '../output.ts'

interface RetryOptions extends ClientOptions {
  time?: number
  mem?: number
  site?: string[]
  excludeSite?: string[]
}

export async function run(jobId: string, options: RetryOptions): Promise<void> {
  const { time: timeSeconds, mem: memoryMiB } = options
  const resources = timeSeconds === undefined && memoryMiB === undefined ? undefined : { timeSeconds, memoryMiB }
  const placement = options.site || options.excludeSite ? placementOf(options) : undefined
  const result = await connect(options).call('job.retry', { jobId, resources, placement })
  if (options.json) printJson(result)
  else if (result.retried === 0) print(`job ${jobId} has no failed task to retry`)
  else print(`retrying ${counted(result.retried, 'task')} of job ${jobId}`)
  for (const remark of result.remarks ?? []) note(remark)
}

function placementOf({ site, excludeSite }: RetryOptions): Placement {
  const [named, excludeSites] = [site, excludeSite].map((lists) => lists?.flatMap((list) => list.split(',')))
  return { sites: named?.every((name) => name === 'any') ? 'any' : named, excludeSites }
}
