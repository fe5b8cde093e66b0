/** The owner's control of lending: draining the site, and stopping or barring guests. */
import type { JobId } from '../../../../protocols/ids.ts'
import type { GuestJob } from '../../../../protocols/rpc/usage.ts'
import { ActionError, InputError } from '../../../base/errors.ts'
import type { Overlay } from '../../../net/overlay/overlay.ts'
import { holderOf } from '../../../net/trust/administration.ts'
import type { Driver } from '../../../site/driver.ts'
import type { Storage } from '../../../site/storage.ts'
import { NotFoundError } from '../../service/errors.ts'
import type { Handlers } from '../json-rpc.ts'

export interface GuestComponents {
  driver: Pick<Driver, 'core' | 'commit'>
  storage: Pick<Storage, 'guestJobs'>
  overlay: Pick<Overlay, 'self' | 'membership'>
}

export function guestHandlers({ driver, storage, overlay }: GuestComponents) {
  return {
    'site.drain': async (params) => {
      const jobs = storage.guestJobs()
      await driver.commit({ type: 'drain', ...params })
      return countTasks(jobs)
    },
    'site.resume': async () => {
      await driver.commit({ type: 'resume' })
      return { lends: driver.core.lends }
    },
    'guest.list': () => {
      const { bars, drained = null, lends } = driver.core
      return {
        jobs: storage.guestJobs(),
        barred: bars.flatMap(({ site, user = null, job }) => (job ? [] : { site, user })),
        stopped: bars.flatMap(({ site, user = null, job }) => (job ? { site, user, jobId: job } : [])),
        drained,
        lends,
      }
    },
    'guest.stop': async ({ guestJobId }) => {
      const job = guestJobId as JobId
      // Each home chooses its own ids, so two guests could have the same.
      const jobs = storage.guestJobs().filter(({ jobId }) => jobId === job)
      if (jobs.length === 0) {
        throw new NotFoundError(`no guest job ${job} has tasks here: \`peerbatch jobs --guests\` lists them`)
      }
      await Promise.all(
        jobs.map(({ site, user }) => driver.commit({ type: 'bar', bar: { site, user, job }, now: true })),
      )
      return countTasks(jobs)
    },
    'guest.bar': async ({ site: typed, user, now }) => {
      const site = guestSiteNamed(overlay, typed)
      const jobs = storage.guestJobs().filter((job) => job.site === site && (user ?? job.user) === job.user)
      await driver.commit({ type: 'bar', bar: { site, user }, now })
      return countTasks(jobs)
    },
    'guest.allow': async ({ site: typed, user }) => {
      const site = guestSiteNamed(overlay, typed)
      const { bars } = driver.core
      if (user !== undefined && bars.some((bar) => bar.site === site && bar.user === undefined)) {
        throw new ActionError(
          `all of ${site} is barred: run \`peerbatch guests allow ${site}\`, and bar its other users`,
        )
      }
      await driver.commit({ type: 'allow', bar: { site, user } })
      return { lifted: bars.length - driver.core.bars.length }
    },
  } satisfies Partial<Handlers>
}

function countTasks(jobs: GuestJob[]): { queued: number; running: number } {
  const total = (phase: 'queued' | 'running'): number => jobs.reduce((sum, job) => sum + job[phase], 0)
  return { queued: total('queued'), running: total('running') }
}

/** The name as the site's certificate spells it. A mistyped name is an error, or it would seem to have barred someone. */
function guestSiteNamed({ membership, self }: GuestComponents['overlay'], name: string): string {
  const id = holderOf(membership, name)
  if (id === self.id) throw new InputError(`${name} is this site, whose users are no guests: see \`peerbatch user\``)
  return membership.roster.certificateOf(id)?.name ?? name
}
