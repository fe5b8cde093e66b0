/**
 * A home's side of staying in step with hosts: it repeats whatever may have been lost, and notices silence.
 * Silence is counted in checks sent, not read off a clock, so time that this node spent down or asleep never counts.
 */

import { checkPeriodMs } from '../../context/settings.ts'
import { append } from '../../model/collections/multimap.ts'
import { pages } from '../../model/collections/paging.ts'
import { RULES } from '../../model/rules.ts'
import { assignment, describeTask, floorOf } from '../placement/assign-message.ts'
import { reviewStalled } from '../placement/failing-hosts.ts'
import { spend } from '../placement/site-caps.ts'
import type { Home } from '../state/home.ts'
import { attemptsAt, keyOf, type Link, type LiveAttempt } from '../state/host-link.ts'
import type { Job } from '../state/job.ts'
import { close, conclude, refresh } from '../state/task-states.ts'
import { compareNumbers } from './restore.ts'
import { endSilence, noteSilence, noteUnconfirmed } from './silence.ts'

export function check(home: Home, link: Link): void {
  const { effects } = home.context
  const { host, acknowledged } = link.record
  const asked: LiveAttempt[] = []
  for (const [placement, byTask] of link.placements) {
    const attempts = [...byTask.values()]
    if (attempts.every(({ attempt }) => attempt.phase === 'assigned' && attempt.standing === 'current')) {
      const { job } = attempts[0] as LiveAttempt
      const tasks = attempts.map(({ task, attempt }) => describeTask(job, task, attempt))
      effects.send(host.id, assignment(home, job, link, placement, tasks))
      continue
    }
    for (const live of attempts) {
      if (live.attempt.standing === 'cancelled') append(home.cancelled, host.id, keyOf(live))
      else asked.push(live)
    }
  }
  for (const attempts of asked.length > 0 ? pages(asked.map(keyOf)) : [[]]) {
    effects.send(host.id, { type: 'check', floor: floorOf(link), acknowledged, attempts })
  }
}

/** Keeps checking on a host for as long as it may hold anything. The site's own host shares its disk, and needs none. */
export function checkLater(home: Home, link: Link): void {
  if (link.nextCheck || link.placements.size === 0 || home.isOwn(link.record.host)) return
  const { context } = home
  const periodMs = checkPeriodMs(context.settings)
  const dueMs = context.nowMs + periodMs
  link.nextCheck = context.after(periodMs, () => {
    link.nextCheck = undefined
    const overslept = context.nowMs - dueMs > periodMs
    link.missedChecks = overslept || link.placements.size === 0 ? 0 : link.missedChecks + 1
    if (link.placements.size === 0) return
    // At a count of one, it has yet to be asked.
    if (link.missedChecks > 1) noteSilence(home, link, context.nowMs - periodMs)
    if (link.missedChecks > RULES.checksPerLostAfter) giveUpOn(home, link)
    else for (const job of jobsAt(link)) reviewStalled(home, job, job.share(link.record.host, context.nowMs))
    check(home, link)
    checkLater(home, link)
  })
}

export function onSignOfLife(home: Home, link: Link): void {
  const wasSilent = link.missedChecks > RULES.checksPerLostAfter
  link.missedChecks = 0
  endSilence(home, link)
  if (!wasSilent) return
  for (const { job, task, attempt } of attemptsAt(link)) {
    if (attempt.standing !== 'current') continue
    task.reason = job.progress.obstacle = undefined
    refresh(home, job, task)
  }
}

function jobsAt(link: Link): Set<Job> {
  return new Set(Array.from(attemptsAt(link), (live) => live.job))
}

function giveUpOn(home: Home, link: Link): void {
  const site = link.record.host.name
  const affected = new Map<Job, LiveAttempt[]>()
  for (const live of attemptsAt(link)) {
    const { job, task, attempt } = live
    if (attempt.standing === 'cancelled') {
      // Should the host come back, its report of an unknown attempt is answered with a settle, which ends it.
      spend(home, live, undefined)
      noteUnconfirmed(home, live)
      close(home, live)
      refresh(home, job, task)
      home.wake(job)
    } else if (attempt.standing === 'current') append(affected, job, live)
  }
  for (const [job, attempts] of affected) {
    const rerun = job.record.spec.whenUnreachable === 'rerun'
    const reason = `${site} is silent${rerun ? '' : ', and the job waits for it (whenUnreachable: wait)'}`
    const fresh = attempts.filter(({ task }) => rerun || task.reason !== reason)
    if (fresh.length > 0) home.note(job, { type: 'silent', site, tasks: fresh.length, rerun })
    if (rerun) home.wake(job)
    else job.progress.obstacle = reason
    for (const live of fresh) {
      live.task.reason = reason
      if (rerun) lose(home, live)
      else refresh(home, job, live.task)
    }
  }
}

function lose(home: Home, { job, task, attempt }: LiveAttempt): void {
  attempt.standing = 'lost'
  attempt.expectedStartMs = undefined
  const faults = task.faults + task.open.filter((other) => other.phase === 'running').length
  if (faults < RULES.faultsPerTask) return refresh(home, job, task)
  task.reason = `site fault: ${faults} hosts failed or fell silent while running it, the last being ${attempt.host.name}`
  conclude(home, job, task, 'failed', attempt.host.name)
}

/** Takes all work back from a host that is out of the federation. It is told nothing, and nothing of its is awaited. */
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
