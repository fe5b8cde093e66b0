/** Brings a home back from its stored records. */
import type { Snapshot } from '../model/effects.ts'
import { hasRun } from '../model/records/home.ts'
import { RULES } from '../model/rules.ts'
import { enlist } from './job-dependencies.ts'
import { endBootGrace, onRestored } from './recovery/restore.ts'
import type { Flight, Home } from './state/home.ts'
import { Job } from './state/job.ts'
import { isPlaceable, track } from './state/task-states.ts'
import { bootWorkflow } from './workflow/commands.ts'

export function bootHome(home: Home, snapshot: Snapshot): void {
  for (const record of snapshot.links) home.addLink(record)
  home.deletions.load(snapshot.deletions)
  home.experience.load(snapshot.experience)
  const flights: Flight[] = []
  const jobs = snapshot.jobs.flatMap((stored) => {
    const { record, progress, tasks } = stored
    return record.spec.steps ? bootWorkflow(home, stored) : [{ job: new Job(record, home.experience, progress), tasks }]
  })
  for (const { job, tasks } of jobs) {
    job.predatesBoot = true
    home.jobs.set(job.record.id, job)
    for (const task of tasks) {
      job.tasks.set(task.task, task)
      job.following?.load(task)
      if (isPlaceable(task)) job.waiting.add(task)
      for (const attempt of task.open) flights.push({ job, task, attempt, link: home.link(attempt.host) })
    }
    home.wake(job)
  }
  for (const job of [...home.jobs.values(), ...home.workflows.values()]) {
    // The first release did not store it.
    if (hasRun(job.progress)) job.progress.startedMs ??= job.record.submittedMs
    enlist(home, job)
  }
  flights.sort((a, b) => a.attempt.placement - b.attempt.placement)
  for (const { job, task, attempt, link } of flights) {
    track(job, task, attempt, link)
    job.share(attempt.host, home.context.nowMs)
  }

  if (snapshot.restored) onRestored(home, 'its database is a copy made by `peerbatch backup` or by hand')
  if (snapshot.jobs.length > 0 && [...home.links.values()].some((link) => !link.confirmed)) {
    home.bootGrace = home.context.after(RULES.bootGraceMs, () => endBootGrace(home))
  }
}
