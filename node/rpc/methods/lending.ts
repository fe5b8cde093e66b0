/** site.drain and site.resume. */
import type { Result } from '../../../protocols/rpc.ts'
import type { Site } from '../../site/site.ts'

export async function drain({ driver, storage }: Site, now: boolean): Promise<Result<'site.drain'>> {
  driver.endTurn()
  const jobs = storage.guestJobs()
  const total = (phase: 'queued' | 'running'): number => jobs.reduce((sum, job) => sum + job[phase], 0)
  await driver.commit({ type: 'drain', now })
  return { queued: total('queued'), running: total('running') }
}

export async function resume({ driver }: Site): Promise<Result<'site.resume'>> {
  await driver.commit({ type: 'resume' })
  return { lends: driver.core.lends }
}
