/** A host's reports, as its home reads them. They may be repeated, late or out of order: an attempt only moves forward. */

import type { Member } from '../../protocols/ids.ts'
import type { AttemptReport, Report } from '../../protocols/peer.ts'
import { append } from '../model/collections/multimap.ts'
import { isDecided } from '../model/records/home.ts'
import { collectCheckpoint, isSuperseded, onCheckpointOffered } from './checkpoints.ts'
import { placeAgain, type Returned } from './placement/moves.ts'
import { adopt, compareNumbers } from './recovery/restore.ts'
import { collect, markStarted, vanished } from './results.ts'
import type { Home } from './state/home.ts'
import { keyOf, type LiveAttempt } from './state/host-link.ts'
import { callOff, close, currentAttempt, refresh } from './state/task-states.ts'

export function onReport(home: Home, from: Member, { seen, attempts }: Report): void {
  const link = home.linkTo(from)
  compareNumbers(home, link, seen)
  const returned: Returned[] = []
  const adoptedBefore = link.forgotten?.adopted.size
  for (const report of attempts) {
    const { job, placement, task } = report
    const live = link.placements.get(placement)?.get(task) ?? adopt(home, link, report)
    if (live?.task.job === job) apply(home, live, report, returned)
    else if (report.phase !== 'gone') append(home.settled, from.id, { job, placement, task })
  }
  if (link.forgotten?.adopted.size !== adoptedBefore) {
    link.placements = new Map([...link.placements].sort(([a], [b]) => a - b))
  }
  placeAgain(home, from, returned)
}

function apply(home: Home, live: LiveAttempt, report: AttemptReport, returned: Returned[]): void {
  const { job, task, attempt } = live
  switch (report.phase) {
    case 'queued':
    case 'running':
      if (live.collecting !== undefined) return
      noteProgress(home, live, report.phase)
      if (report.phase === 'running' && report.checkpoint) onCheckpointOffered(home, live, report.checkpoint)
      return
    case 'ended': {
      const { referral, checkpoint } = report
      const outcome = report.outcome.checkpoint ? { ...report.outcome, checkpoint: undefined } : report.outcome
      if (checkpoint && live.collecting === undefined && outcome.result !== 'released')
        return collectCheckpoint(home, live, checkpoint, () => collect(home, live, outcome))
      if (outcome.result !== 'released') return collect(home, live, outcome)
      append(home.settled, attempt.host.id, keyOf(live))
      task.moves++
      return takeBack(home, live, { job, task, reason: outcome.reason, referral }, returned)
    }
    case 'gone':
      if (attempt.phase === 'assigned') return takeBack(home, live, { job, task, refusal: report.refusal }, returned)
      return vanished(home, live)
  }
}

function takeBack(home: Home, live: LiveAttempt, item: Returned, returned: Returned[]): void {
  close(home, live)
  refresh(home, live.job, live.task)
  if (live.task.state === 'pending') returned.push(item)
}

function noteProgress(home: Home, live: LiveAttempt, phase: 'queued' | 'running'): void {
  const { job, task, attempt } = live
  if (attempt.standing === 'lost') resumeLost(home, live, phase)
  if (attempt.phase === 'assigned') job.search.refusals = 0
  if (phase === 'running') markStarted(home, live)
  else if (attempt.phase === 'assigned') {
    attempt.phase = 'queued'
    refresh(home, job, task)
  }
}

/** A lost attempt goes on if nothing has replaced it. If something has, it may race on only if it has started. */
function resumeLost(home: Home, live: LiveAttempt, phase: 'queued' | 'running'): void {
  const { job, task, attempt } = live
  if (!isDecided(task) && !currentAttempt(task) && !isSuperseded(live)) {
    attempt.standing = 'current'
    task.reason = undefined
    home.note(job, { type: 'returned', site: attempt.host.name, index: job.list.indexOf(task.task) })
  } else if (phase === 'queued' && attempt.phase !== 'running') callOff(home, live)
  else return
  refresh(home, job, task)
}
