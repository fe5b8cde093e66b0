/** site.drain and site.resume. */
import type { GuestJob } from '../../../../protocols/rpc/usage.ts'
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import type { Site } from '../../../site/site.ts'

export async function drain(
  { driver, storage }: Site,
  terms: CheckedParams<'site.drain'>,
): Promise<Result<'site.drain'>> {
  driver.flush()
  const jobs = storage.guestJobs()
  await driver.commit({ type: 'drain', ...terms })
  return countTasks(jobs)
}

export function countTasks(jobs: GuestJob[]): { queued: number; running: number } {
  const total = (phase: 'queued' | 'running'): number => jobs.reduce((sum, job) => sum + job[phase], 0)
  return { queued: total('queued'), running: total('running') }
}

export async function resume({ driver }: Site): Promise<Result<'site.resume'>> {
  await driver.commit({ type: 'resume' })
  return { lends: driver.core.lends }
}
