/** Deletes an ended job, here and at the sites that ran it. */
import { setTimeout as delay } from 'node:timers/promises'
import type { Result } from '../../../../protocols/rpc.ts'
import { jobState } from '../../../../src/model/records/home.ts'
import { ActionError } from '../../../base/errors.ts'
import { type ChangeComponents, type OfJob, summaryOf } from '../lookup.ts'

/** How long a deletion waits to hear from its hosts. */
const DELETION = { polls: 200, pollMs: 10 }

export async function deleteJob(site: ChangeComponents, { jobId: id }: OfJob): Promise<Result<'job.delete'>> {
  site.driver.flush()
  const { progress } = summaryOf(site, id)
  if (progress.endedMs === undefined) {
    throw new ActionError(`job ${id} is still ${jobState(progress)}: run \`peerbatch cancel ${id}\` first`)
  }
  await site.driver.commit({ type: 'delete', job: id, sites: progress.sites.map(({ name }) => name) })
  const holders = (): string[] => site.driver.core.stillHolding(id).map(({ name }) => name)
  for (let polls = 0; polls < DELETION.polls && holders().length > 0; polls++) await delay(DELETION.pollMs)
  return { jobId: id, unconfirmed: holders() }
}
