/** Brings a home back from its stored records. */
import type { Snapshot } from '../effects.ts'
import { RULES } from '../settings.ts'
import { Job } from './job.ts'
import { endBootGrace, onRestored } from './restore.ts'
import type { Flight, Home } from './state.ts'
import { isPlaceable, track } from './tasks.ts'

export function bootHome(home: Home, snapshot: Snapshot): void {
  for (const record of snapshot.links) home.addLink(record)
  home.experience.load(snapshot.experience)
  const flights: Flight[] = []
  for (const { record, progress, tasks } of snapshot.jobs) {
    const job = new Job(record, home.experience, progress)
    job.predatesBoot = true
    home.jobs.set(record.id, job)
    for (const task of tasks) {
      job.tasks.set(task.task, task)
      if (isPlaceable(task)) job.waiting.add(task)
      for (const attempt of task.open) flights.push({ job, task, attempt, link: home.link(attempt.host) })
    }
    home.wake(job)
  }
  flights.sort((a, b) => a.attempt.placement - b.attempt.placement)
  for (const { job, task, attempt, link } of flights) {
    track(job, task, attempt, link)
    job.share(attempt.host, home.context.nowMs)
  }

  if (snapshot.restored) onRestored(home, 'its database is a copy made by `peerbatch backup`')
  if (snapshot.jobs.length > 0 && [...home.links.values()].some((link) => !link.confirmed)) {
    home.bootGrace = home.context.after(RULES.bootGraceMs, () => endBootGrace(home))
  }
}
