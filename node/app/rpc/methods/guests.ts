/** guest.list, guest.stop, guest.bar and guest.allow. */
import type { JobId } from '../../../../protocols/ids.ts'
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import { RPC_ERROR, RpcError } from '../../../../protocols/rpc-errors.ts'
import { ActionError, InputError } from '../../../base/errors.ts'
import { holderOf } from '../../../net/trust/administration.ts'
import type { Site } from '../../../site/site.ts'
import { countTasks } from './lending.ts'

export function listGuests({ driver, storage }: Site): Result<'guest.list'> {
  const bars = driver.core.bars.filter(({ job }) => !job)
  return { jobs: storage.guestJobs(), barred: bars.map(({ site, user }) => ({ site, user: user ?? null })) }
}

/** Each home chooses its own ids, so two guests could have the same. */
export async function stopGuest({ driver, storage }: Site, jobId: string): Promise<Result<'guest.stop'>> {
  driver.flush()
  const jobs = storage.guestJobs().filter((job) => job.jobId === jobId)
  if (jobs.length === 0) {
    throw new RpcError(
      RPC_ERROR.notFound,
      `no guest job ${jobId} has tasks here: \`peerbatch jobs --guests\` lists them`,
    )
  }
  const job = jobId as JobId
  await Promise.all(jobs.map(({ site, user }) => driver.commit({ type: 'bar', bar: { site, user, job }, now: true })))
  return countTasks(jobs)
}

export async function barGuest(site: Site, params: CheckedParams<'guest.bar'>): Promise<Result<'guest.bar'>> {
  const { user, now } = params
  const name = guestSiteNamed(site, params.site)
  site.driver.flush()
  const jobs = site.storage.guestJobs().filter((job) => job.site === name && (user ?? job.user) === job.user)
  await site.driver.commit({ type: 'bar', bar: { site: name, user }, now })
  return countTasks(jobs)
}

export async function allowGuest(site: Site, params: CheckedParams<'guest.allow'>): Promise<Result<'guest.allow'>> {
  const { user } = params
  const name = guestSiteNamed(site, params.site)
  const { bars } = site.driver.core
  if (user !== undefined && bars.some((bar) => bar.site === name && bar.user === undefined)) {
    throw new ActionError(`all of ${name} is barred: run \`peerbatch guests allow ${name}\`, and bar its other users`)
  }
  await site.driver.commit({ type: 'allow', bar: { site: name, user } })
  return { lifted: bars.length - site.driver.core.bars.length }
}

/** As its certificate spells it. A mistyped name must not pass for a bar. */
function guestSiteNamed({ overlay: { membership, self } }: Site, name: string): string {
  const id = holderOf(membership, name)
  if (id === self.id) throw new InputError(`${name} is this site, whose users are no guests: see \`peerbatch user\``)
  return membership.roster.certificateOf(id)?.name ?? name
}
