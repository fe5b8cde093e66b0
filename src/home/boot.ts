/** Brings a home back from its stored records. */

import { overlaidPlacement } from '../../protocols/job-parts.ts'
import type { Snapshot } from '../model/effects.ts'
import { hasRun, type JobRecord, type TaskRecord } from '../model/records/home.ts'
import { RULES } from '../model/rules.ts'
import { registerWaiter } from './job-dependencies.ts'
import { checkLater } from './recovery/host-checks.ts'
import { endBootGrace, onRestored } from './recovery/restore.ts'
import { noteSilence } from './recovery/silence.ts'
import type { Home } from './state/home.ts'
import type { LiveAttempt } from './state/host-link.ts'
import { type Job, PlainJob } from './state/job.ts'
import { callOff, isPlaceable, orderDelivery, refresh, track } from './state/task-states.ts'
import { bootWorkflow } from './workflow/commands.ts'

export function bootHome(home: Home, snapshot: Snapshot): void {
  for (const record of snapshot.links) home.addLink(record)
  home.deletions.load(snapshot.deletions)
  home.runTimes.load(snapshot.experience)
  const attempts: LiveAttempt[] = []
  const jobs = snapshot.jobs.flatMap((stored): { job: Job; tasks: TaskRecord[] }[] => {
    const { record, progress, tasks } = stored
    addExclusions(home, record)
    return record.spec.steps
      ? bootWorkflow(home, stored)
      : [{ job: new PlainJob(record, home.runTimes, progress), tasks }]
  })
  for (const { job, tasks } of jobs) {
    job.predatesBoot = true
    home.jobs.set(job.record.id, job)
    for (const task of tasks) {
      job.tasks.set(task.task, task)
      job.taskNeeds?.load(task)
      if (isPlaceable(task)) job.waiting.add(task)
      orderDelivery(home, job, task)
      for (const attempt of task.open) attempts.push({ job, task, attempt, link: home.linkTo(attempt.host) })
    }
    home.wake(job)
  }
  for (const job of [...home.jobs.values(), ...home.workflows.values()]) {
    // The first release did not store it.
    if (hasRun(job.progress)) job.progress.startedMs ??= job.record.submittedMs
    if (job.kind !== 'stage') registerWaiter(home, job)
    if (job.kind === 'plain' && job.taskNeeds) home.changed.add(job)
  }
  attempts.sort((a, b) => a.attempt.placement - b.attempt.placement)
  for (const { job, task, attempt, link } of attempts) {
    job.share(attempt.host, home.context.nowMs)
    callOffIfExcluded(home, track(job, task, attempt, link))
  }

  if (snapshot.restored) onRestored(home, 'its database is a copy made by `peerbatch backup` or by hand')
  if (snapshot.jobs.length > 0 && [...home.links.values()].some((link) => !link.confirmed)) {
    home.bootGrace = home.context.after(RULES.bootGraceMs, () => endBootGrace(home))
  }
}

/** Every host that holds attempts counts as silent until it has been heard from. */
export function awaitHosts(home: Home): void {
  for (const link of home.links.values()) {
    checkLater(home, link)
    noteSilence(home, link, home.context.nowMs)
  }
}

/** A site that the administrator has excluded since a job was submitted gets no more of that job either. */
function addExclusions({ context }: Home, record: JobRecord): void {
  const { placement, workdir } = record.spec
  const excludeSites = context.settings.excludedSites?.filter((name) => !placement.excludeSites?.includes(name))
  if (workdir || !excludeSites?.length) return
  record.spec = { ...record.spec, placement: overlaidPlacement(placement, { excludeSites }) }
  context.effects.write({ kind: 'job', record })
}

/** A task that has started has its inputs already, and may finish. */
function callOffIfExcluded(home: Home, live: LiveAttempt): void {
  const { job, task, attempt } = live
  const isWaiting = attempt.standing === 'current' && attempt.phase !== 'running'
  if (!isWaiting || home.isOwn(attempt.host) || !home.context.settings.excludedSites?.includes(attempt.host.name))
    return
  callOff(home, live)
  refresh(home, job, task)
}
