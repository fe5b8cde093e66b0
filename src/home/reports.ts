/** A host's reports, as its home reads them. They may be repeated, late or out of order: an attempt only moves forward. */
import type { Member } from '../../protocols/ids.ts'
import type { AttemptReport, Report } from '../../protocols/peer.ts'
import { append } from '../model/collections/multimap.ts'
import { hasEnded } from '../model/records/home.ts'
import { placeAgain, type Returned } from './placement/moves.ts'
import { adopt, compareNumbers } from './recovery/restore.ts'
import { collect, markStarted, vanished } from './results.ts'
import { type Flight, type Home, keyOf } from './state/home.ts'
import { callOff, close, currentAttempt, refresh } from './state/task-states.ts'

export function onReport(home: Home, from: Member, { seen, attempts }: Report): void {
  const link = home.link(from)
  compareNumbers(home, link, seen)
  const returned: Returned[] = []
  const adoptedBefore = link.forgotten?.adopted.size
  for (const report of attempts) {
    const { job, placement, task } = report
    const flight = link.placements.get(placement)?.get(task) ?? adopt(home, link, report)
    if (flight?.task.job === job) apply(home, flight, report, returned)
    else if (report.phase !== 'gone') append(home.settled, from.id, { job, placement, task })
  }
  if (link.forgotten?.adopted.size !== adoptedBefore) {
    link.placements = new Map([...link.placements].sort(([a], [b]) => a - b))
  }
  placeAgain(home, from, returned)
}

function apply(home: Home, flight: Flight, report: AttemptReport, returned: Returned[]): void {
  const { job, task, attempt } = flight
  switch (report.phase) {
    case 'queued':
    case 'running':
      if (flight.collecting === undefined) goesOn(home, flight, report.phase)
      return
    case 'ended': {
      const { outcome, referral } = report
      if (outcome.result !== 'released') return collect(home, flight, outcome)
      append(home.settled, attempt.host.id, keyOf(flight))
      task.moves++
      return takeBack(home, flight, { job, task, reason: outcome.reason, referral }, returned)
    }
    case 'gone':
      if (attempt.phase === 'assigned') return takeBack(home, flight, { job, task, refusal: report.refusal }, returned)
      return vanished(home, flight)
  }
}

function takeBack(home: Home, flight: Flight, item: Returned, returned: Returned[]): void {
  close(home, flight)
  refresh(home, flight.job, flight.task)
  if (flight.task.state === 'pending') returned.push(item)
}

function goesOn(home: Home, flight: Flight, phase: 'queued' | 'running'): void {
  const { job, task, attempt } = flight
  if (attempt.standing === 'lost') welcomeBack(home, flight, phase)
  if (attempt.phase === 'assigned') job.search.refusals = 0
  if (phase === 'running') markStarted(home, flight)
  else if (attempt.phase === 'assigned') {
    attempt.phase = 'queued'
    refresh(home, job, task)
  }
}

/** A lost attempt goes on if nothing has replaced it. If something has, it may race on only if it has started. */
function welcomeBack(home: Home, flight: Flight, phase: 'queued' | 'running'): void {
  const { job, task, attempt } = flight
  if (!hasEnded(task.state) && !currentAttempt(task)) {
    attempt.standing = 'current'
    task.reason = undefined
    home.note(job, { type: 'returned', site: attempt.host.name, index: job.list.indexOf(task.task) })
  } else if (phase === 'queued' && attempt.phase !== 'running') callOff(home, flight)
  else return
  refresh(home, job, task)
}
