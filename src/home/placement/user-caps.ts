/** A user's cap on CPUs. It bounds what their tasks hold or queue for at once: here, at peers and on instances. */
import { counted } from '../../../protocols/units.ts'
import { addTo } from '../../model/collections/multimap.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import { cpusOf } from './site-caps.ts'

/** How many more of the job's tasks its user's cap has room for. */
export function roomForUser(home: Home, job: Job): number {
  return Math.max(0, Math.floor(freeCpus(home, job.record.user) / cpusOf(job)))
}

/** As `roomForUser`. A job that finds none is woken when there is some. */
export function roomOrWait(home: Home, job: Job): number {
  const room = roomForUser(home, job)
  if (room > 0) return room
  const { user } = job.record
  addTo(home.atUserCap, user, job)
  const cap = counted(home.context.settings.userMaxCpus?.(user) ?? 0, 'CPU')
  const obstacle = `waiting for room under ${user}'s cap of ${cap}`
  if (job.inFlight === 0 && job.progress.obstacle !== obstacle) {
    job.progress.obstacle = obstacle
    home.changed.add(job)
  }
  return 0
}

/** In the order in which they came to wait, as many as could use the room. */
export function wakeUnderUserCaps(home: Home): void {
  for (const [user, jobs] of home.atUserCap) {
    let cpus = freeCpus(home, user)
    for (const job of jobs) {
      if (cpus <= 0) break
      if (job.placeable > 0 && cpusOf(job) > cpus) continue
      jobs.delete(job)
      if (job.placeable === 0) continue
      cpus -= job.placeable * cpusOf(job)
      home.wake(job)
    }
    if (jobs.size === 0) home.atUserCap.delete(user)
  }
}

function freeCpus(home: Home, user: string): number {
  let cpus = home.context.settings.userMaxCpus?.(user)
  if (cpus === undefined) return Infinity
  for (const { byJob } of home.links.values()) {
    for (const [{ record }, attempts] of byJob) {
      if (record.user !== user) continue
      for (const { job, attempt } of attempts) if (attempt.standing === 'current') cpus -= cpusOf(job)
    }
  }
  return cpus
}
