/** Takes all work back from a host that is out of the federation. It is told nothing, and nothing of its is awaited. */
import { append } from '../../model/collections/multimap.ts'
import { spend } from '../placement/site-caps.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import { attemptsAt, type Link, type LiveAttempt } from '../state/link.ts'
import { close, conclude, refresh } from '../state/task-states.ts'
import { compareNumbers } from './restore.ts'

export function recallFrom(home: Home, link: Link): void {
  const site = link.record.host.name
  const recalled = new Map<Job, LiveAttempt[]>()
  for (const live of [...attemptsAt(link)]) {
    const { job, task, attempt } = live
    spend(home, live, undefined)
    close(home, live)
    home.wake(job)
    if (attempt.standing === 'current') append(recalled, job, live)
    else refresh(home, job, task)
  }
  for (const [job, attempts] of recalled) {
    const rerun = job.record.spec.whenUnreachable === 'rerun'
    home.note(job, { type: 'revoked', site, tasks: attempts.length, rerun })
    job.progress.obstacle = undefined
    for (const { task } of attempts) {
      task.reason = `site fault at ${site}: it and this site no longer share a federation${rerun ? '' : ', and the task may have run'}`
      if (rerun) refresh(home, job, task)
      else conclude(home, job, task, 'failed', site)
    }
  }
  for (const { shares } of home.jobs.values()) {
    const share = shares.get(link.record.host.id)
    if (share) share.needsTopUp = false
  }
  // A restarted home would wait for this host's word.
  compareNumbers(home, link, 0)
}
