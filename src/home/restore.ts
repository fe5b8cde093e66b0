/**
 * A home restored from an old backup has forgotten placements that it made. Every offer and report says how far
 * the host's numbers go, so the home finds out before it gives that host anything, and never uses a number twice.
 */
import type { AttemptReport } from '../../protocols/peer.ts'
import type { Job } from './job.ts'
import { hasEnded, type TaskRecord } from './records.ts'
import type { Flight, Home, Link } from './state.ts'
import { currentAttempt, open, refresh } from './tasks.ts'

/** Taking on a task that the backup never touched makes a record for each before it. */
const MOST_SKIPPED_TASKS = 10_000

export function compareNumbers(home: Home, link: Link, seen: number): void {
  const { record } = link
  if (seen > record.issued) {
    link.forgotten = { above: record.issued, adopted: new Set(), ...link.forgotten, upTo: seen }
    record.issued = seen
    onRestored(home, `${record.host.name} has had placements from this site that its database does not know`)
  }
  if (seen > record.acknowledged) {
    record.acknowledged = seen
    home.context.effects.write({ kind: 'link', record })
  }
  if (link.confirmed) return
  link.confirmed = true
  if ([...home.links.values()].every(({ confirmed, record }) => confirmed || record.issued === 0)) endBootGrace(home)
}

export function endBootGrace(home: Home): void {
  if (!home.bootGrace) return
  home.bootGrace.cancel()
  home.bootGrace = undefined
  for (const job of home.jobs.values()) if (job.predatesBoot) home.wake(job)
}

/** Tasks that ended after the backup will run again. A job that must never run a task twice waits for its user. */
export function onRestored(home: Home, evidence: string): void {
  if (home.knowsItWasRestored) return
  home.knowsItWasRestored = true
  const text = `This site was restored from a backup: ${evidence}. Jobs and results from after the backup are gone.`
  home.context.effects.actions.push({ type: 'warn', text })
  for (const job of home.jobs.values()) {
    if (!job.predatesBoot || job.progress.endedMs !== undefined) continue
    const held = job.record.spec.whenUnreachable === 'wait'
    if (held) job.progress.held = true
    home.note(job, { type: 'restored', held })
  }
}

/** Takes a forgotten attempt back on, if its task still needs one. */
export function adopt(
  home: Home,
  link: Link,
  { job: jobId, placement, task: position, phase }: AttemptReport,
): Flight | undefined {
  const { forgotten, record } = link
  const key = `${placement} ${position}`
  if (!forgotten || placement <= forgotten.above || placement > forgotten.upTo || phase === 'gone') return undefined
  const job = home.jobs.get(jobId)
  const task = job && !forgotten.adopted.has(key) ? reach(home, job, position) : undefined
  if (!job || !task || hasEnded(task.state)) return undefined
  forgotten.adopted.add(key)
  const standing = currentAttempt(task) ? 'lost' : 'current'
  const flight = open(home, job, task, {
    host: record.host,
    placement,
    number: task.started + 1,
    phase: 'assigned',
    standing,
  })
  link.placements = new Map([...link.placements].sort(([a], [b]) => a - b))
  return flight
}

function reach(home: Home, job: Job, position: number): TaskRecord | undefined {
  const skipped = position - job.progress.untouchedFrom
  if (skipped < Math.min(job.untouched, MOST_SKIPPED_TASKS)) {
    for (let left = skipped; left >= 0; left--) refresh(home, job, job.touchNext())
  }
  return job.tasks.get(position)
}
