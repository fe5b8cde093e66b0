/**
 * A home restored from an old backup has forgotten placements that it made. Every offer and report says how far
 * the host's numbers go, so the home finds out before it gives that host anything, and never uses a number twice.
 * A host may also lie, so its word counts only when first given after a boot, and only for jobs that it may run.
 */
import type { Member } from '../../../protocols/ids.ts'
import type { AttemptReport } from '../../../protocols/peer.ts'
import { PEER_LIMITS } from '../../../protocols/peer-limits.ts'
import { permits } from '../../context/neighbours.ts'
import { isDecided, type TaskRecord } from '../../model/records/home.ts'
import { RULES } from '../../model/rules.ts'
import type { Home } from '../state/home.ts'
import type { Forgotten, Link, LiveAttempt } from '../state/host-link.ts'
import type { Job } from '../state/job.ts'
import { currentAttempt, open, refresh } from '../state/task-states.ts'

export function compareNumbers(home: Home, link: Link, seen: number): void {
  const { record } = link
  if (seen > record.issued) {
    if (!link.confirmed) {
      link.forgotten = { above: record.issued, upTo: seen, adopted: new Set(), skipped: 0 }
      const evidence = `${record.host.name} has had placements from this site that its database does not know`
      onRestored(home, evidence, record.host)
    }
    record.issued = seen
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
export function onRestored(home: Home, evidence: string, witness?: Member): void {
  const text = `This site was restored from a backup: ${evidence}. Jobs and results from after the backup are gone.`
  if (!home.knowsItWasRestored) home.context.effects.actions.push({ type: 'warn', text })
  home.knowsItWasRestored = true
  // Stages that have yet to open may have run, too.
  for (const workflow of home.workflows.values()) {
    const { progress, record, predatesBoot } = workflow
    const waits = Object.values(record.spec.steps ?? {}).some(
      (step) => (step.whenUnreachable ?? record.spec.whenUnreachable) === 'wait',
    )
    if (!waits || !predatesBoot || progress.endedMs !== undefined || home.restoredJobs.has(workflow)) continue
    home.restoredJobs.add(workflow)
    progress.held = true
    home.note(workflow, { type: 'restored', held: true })
  }
  for (const job of home.jobs.values()) {
    if (!couldBeBehind(home, job, witness) || job.progress.endedMs !== undefined || home.restoredJobs.has(job)) continue
    home.restoredJobs.add(job)
    const held = job.record.spec.whenUnreachable === 'wait'
    if (held) job.progress.held = true
    home.note(job, { type: 'restored', held })
  }
}

function couldBeBehind(home: Home, job: Job, witness: Member | undefined): boolean {
  return job.predatesBoot && (!witness || permits(job.sites(home.context.self), witness.name))
}

/** Takes a forgotten attempt back on, if its task still needs one. The caller puts the link's placements in order. */
export function adopt(
  home: Home,
  link: Link,
  { job: jobId, placement, task: position, phase }: AttemptReport,
): LiveAttempt | undefined {
  const { forgotten, record } = link
  const key = `${placement} ${position}`
  if (!forgotten || placement <= forgotten.above || placement > forgotten.upTo || phase === 'gone') return undefined
  const job = home.jobs.get(jobId)
  if (!job || !couldBeBehind(home, job, record.host) || forgotten.adopted.has(key)) return undefined
  const task = forgotten.adopted.size < PEER_LIMITS.attemptsAdopted ? reach(home, job, position, forgotten) : undefined
  if (!task || task.awaits || isDecided(task) || task.open.length > RULES.faultsPerTask) return undefined
  const [sibling] = link.placements.get(placement)?.values() ?? []
  if (sibling && sibling.job !== job) return undefined
  forgotten.adopted.add(key)
  const standing = currentAttempt(task) ? 'lost' : 'current'
  return open(home, job, task, {
    host: record.host,
    placement,
    number: task.started + 1,
    phase: 'assigned',
    standing,
  })
}

/** Taking on a task that the backup never touched makes a record for each before it. */
function reach(home: Home, job: Job, position: number, forgotten: Forgotten): TaskRecord | undefined {
  const skipped = position - job.progress.untouchedFrom
  if (skipped >= 0 && skipped < Math.min(job.untouched, PEER_LIMITS.attemptsAdopted - forgotten.skipped)) {
    forgotten.skipped += skipped
    for (let left = skipped; left >= 0; left--) refresh(home, job, job.touchNext())
  }
  return job.tasks.get(position)
}
