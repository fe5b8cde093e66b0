/** The end of a home's turn: work that is done once for all the events that came together. */
import { whyLacking } from '../../protocols/capabilities.ts'
import { pages } from '../model/collections/paging.ts'
import { hasEnded, type JobProgress, jobState } from '../model/records/home.ts'
import { RULES } from '../model/rules.ts'
import { cancelUnmet } from './commands.ts'
import { readyFollowingTasks } from './following-arrays.ts'
import { stopFollowing, tellWaiters } from './job-dependencies.ts'
import { reviewHosts } from './placement/failing-hosts.ts'
import { reviewObjectives } from './placement/objectives.ts'
import { placeable } from './placement/place.ts'
import { openRounds } from './placement/search.ts'
import { reviewCaps } from './placement/site-caps.ts'
import { topUp } from './placement/top-up.ts'
import { wakeUnderUserCaps } from './placement/user-caps.ts'
import { checkLater } from './recovery/host-checks.ts'
import type { Home } from './state/home.ts'
import type { Job } from './state/job.ts'
import { advance, onStageChanged } from './workflow/turn.ts'

export function endHomeTurn(home: Home): void {
  // One stage's end opens another, and one job's end lets another go.
  do takeChanges(home)
  while (
    home.changed.size + home.changedWorkflows.size > 0 ||
    (home.seeking.size > 0 && home.openRounds < RULES.openRounds)
  )
  sendAll(home, 'cancel', home.cancelled)
  sendAll(home, 'settle', home.settled)
}

function takeChanges(home: Home): void {
  const stored: JobProgress[] = []
  wakeUnderUserCaps(home)
  for (const job of home.changed) {
    reviewHosts(home, job)
    reviewCaps(home, job)
    reviewObjectives(home, job)
    topUp(home, job)
    // However a task came to be pending, it is not left without a search.
    if (!job.search.rest && placeable(home, job) > 0) home.seeking.add(job)
  }
  openRounds(home)
  for (const job of home.changed) {
    store(home, job)
    home.changed.delete(job)
    stored.push(job.progress)
  }
  for (const workflow of home.changedWorkflows) {
    advance(home, workflow)
    home.changedWorkflows.delete(workflow)
    stored.push(workflow.progress)
  }
  for (const progress of stored) cancelUnmet(home, tellWaiters(home, progress))
  for (const { id } of stored) {
    const job = home.jobs.get(id)
    if (job?.kind === 'plain') readyFollowingTasks(home, job)
    for (const follower of home.followers.get(id) ?? []) readyFollowingTasks(home, follower)
  }
}

function store(home: Home, job: Job): void {
  const { progress } = job
  const state = jobState(progress)
  if (hasEnded(state) && progress.endedMs === undefined) {
    progress.endedMs = home.context.nowMs
    progress.obstacle = progress.held = progress.expectedEndMs = undefined
    progress.warning =
      progress.filesOnlyAt &&
      `tasks that ran at ${progress.filesOnlyAt} returned only their files: it ${whyLacking('trees')}`
    job.bag?.objectives.timer?.cancel()
    job.search.rest?.cancel()
    home.blockedJobs.leave(job)
    home.searching.delete(job)
    if (job.kind === 'plain') stopFollowing(home, job)
    home.note(job, { type: 'ended', state })
  }
  if (job.kind === 'stage') onStageChanged(home, job)
  else home.context.effects.write({ kind: 'progress', record: progress })
  if (hasEnded(state) && job.tasks.size === 0) home.jobs.delete(progress.id)
  for (const { host } of job.shares.values()) checkLater(home, home.linkTo(host))
}

function sendAll(home: Home, type: 'cancel' | 'settle', keys: Home['settled']): void {
  for (const [host, all] of keys) for (const attempts of pages(all)) home.context.effects.send(host, { type, attempts })
  // Clearing even an empty map allocates, and most turns have nothing to send.
  if (keys.size > 0) keys.clear()
}
