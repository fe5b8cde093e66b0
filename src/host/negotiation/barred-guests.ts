/** The guests that this site's administrator has shut out: a whole site, one of its users, or one job. */
import { type JobId, jobOf } from '../../../protocols/ids.ts'
import type { Refusal } from '../../../protocols/peer.ts'
import type { Bar } from '../../model/records/host.ts'
import type { Demand } from '../../policy/estimates/backfill.ts'
import { evict, release } from '../attempts/attempt-states.ts'
import type { Host } from '../state/host.ts'

/** A host never hears that a job has ended, so it remembers this many of those that it stopped. */
const STOPPED_JOBS = 1_000

/** What an assignment tells of its tasks beyond their shape. */
interface Origin {
  user: string
  job: JobId
}

function covers({ site, user, job }: Bar, home: string, origin: Origin): boolean {
  return site === home && (user ?? origin.user) === origin.user && (job ?? jobOf(origin.job)) === jobOf(origin.job)
}

function refusalBy({ site, user, job }: Bar): Refusal {
  if (job) return { reason: 'stopped', detail: 'has stopped this job' }
  return { reason: 'not-lending', detail: `has barred ${user === undefined ? site : `${site}/${user}`}` }
}

/** Their waiting tasks go home. Running ones finish, unless it must be `now`. */
export function bar(host: Host, added: Bar, now: boolean): void {
  const isSame = ({ site, user, job }: Bar): boolean => site === added.site && user === added.user && job === added.job
  const bars = [...(host.record.bars ?? []).filter((other) => !isSame(other)), added]
  const outdated = bars.filter(({ job }) => job).slice(0, -STOPPED_JOBS)
  host.change({ bars: bars.filter((other) => !outdated.includes(other)) })
  const reason = `the site's administrator ${refusalBy(added).detail}`
  for (const attempt of host.attempts.values()) {
    const { home, record } = attempt.placement
    if (covers(added, home, record)) (now ? evict : release)(host, attempt, reason)
  }
}

/** Lifts every bar on the site, or on this one of its users, and those on their jobs. */
export function allow(host: Host, { site, user }: Bar): void {
  const isLifted = (other: Bar): boolean => other.site === site && (user ?? other.user) === other.user
  host.change({ bars: host.record.bars?.filter((other) => !isLifted(other)) })
  host.barredSubmitters.clear()
}

/** For a request, which names neither user nor job. */
export function barOnDemand(host: Host, { home, shape }: Demand): Refusal | undefined {
  const { bars } = host.record
  if (!bars?.length) return undefined
  const onSite = bars.find(({ site, user }) => site === home && user === undefined)
  const found = onSite ?? host.barredSubmitters.get(`${home} ${shape.submitter}`)
  return found && refusalBy(found)
}

/** An assignment shows which number stands for a barred user. From then on their requests are declined too. */
export function barOnAssignment(host: Host, { home, shape }: Demand, origin: Origin): Refusal | undefined {
  const found = host.record.bars?.find((other) => covers(other, home, origin))
  if (found && !found.job) {
    // One entry for each bar, whatever numbers a home makes up.
    for (const [key, other] of host.barredSubmitters) if (other === found) host.barredSubmitters.delete(key)
    host.barredSubmitters.set(`${home} ${shape.submitter}`, found)
  }
  return found && refusalBy(found)
}
