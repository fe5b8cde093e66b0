/** What the end of an attempt means for its task. An outcome counts only once its files are at home. */

import { whyLacking } from '../../protocols/capabilities.ts'
import { blobsOf, type Outcome, treeOf, withoutFiles } from '../../protocols/outcome.ts'
import { treeProblems } from '../../protocols/tree.ts'
import { append } from '../model/collections/multimap.ts'
import { returnsAll } from '../model/jobs/needed-capabilities.ts'
import { isDecided, type ResultRecord } from '../model/records/home.ts'
import { usageOf } from '../model/records/usage.ts'
import { addUsage } from '../model/records/usage-totals.ts'
import { RULES } from '../model/rules.ts'
import { noteUsed, onStopped } from './checkpoints.ts'
import { concludeOnceDelivered, hasDelivery } from './delivery.ts'
import { couldNotStart, noteAble, passOver, startElsewhere } from './placement/cannot-start.ts'
import { noteSetback } from './placement/failing-hosts.ts'
import { metSitesLimit, waitForRoom, withAdvice } from './placement/host-limits.ts'
import { noteRunning } from './placement/objectives.ts'
import { spend, wasCut } from './placement/site-caps.ts'
import { noteOutputs } from './placement/transfer-times.ts'
import type { Home } from './state/home.ts'
import { keyOf, type LiveAttempt } from './state/host-link.ts'
import { beginDelivery, close, conclude, refresh } from './state/task-states.ts'

/** A history names the starts of a job this small. A bag's would drown all else. */
const STARTS_NOTED_UP_TO = 20

export function markStarted(home: Home, { job, task, attempt }: LiveAttempt): void {
  if (attempt.phase === 'running') return
  const { nowMs } = home.context
  attempt.phase = 'running'
  attempt.startedMs = nowMs
  task.started++
  task.queuedMs = undefined
  job.progress.startedMs ??= nowMs
  job.submitted.progress.startedMs ??= nowMs
  if (attempt.standing === 'current') task.startedMs = nowMs
  const share = job.share(attempt.host, nowMs)
  if (!attempt.fedTo) {
    share.needsTopUp = true
    share.activeMs = nowMs
  }
  if (job.list.count <= STARTS_NOTED_UP_TO) {
    home.note(job, {
      type: 'started',
      site: attempt.host.name,
      index: job.list.indexOf(task.task),
      attempt: attempt.number,
    })
  }
  refresh(home, job, task)
  noteRunning(home, job, share)
}

export function collect(home: Home, live: LiveAttempt, outcome: Outcome): void {
  const { job, task, attempt } = live
  if (live.collecting !== undefined) return
  const ran = outcome.ranMs !== undefined || outcome.result === 'succeeded' || outcome.result === 'failed'
  if (ran && !couldNotStart(outcome)) markStarted(home, live)
  const [problem] = treeProblems(treeOf(outcome))
  if (problem) return finish(home, live, notBroughtHome(outcome, problem.message))
  const blobs = blobsOf(outcome)
  if (job.kind === 'stage') noteOutputs(home, job, attempt.host, blobs)
  if (blobs.length === 0 || home.isOwn(attempt.host)) return finish(home, live, outcome)
  live.collecting = home.transfers.start({
    from: attempt.host.id,
    job: job.record.id,
    blobs,
    onArrived: () => finish(home, live, outcome),
    onUnavailable: (message) => finish(home, live, notBroughtHome(outcome, message)),
    onNoSpace: (message) => {
      task.reason = job.progress.obstacle = `outputs are waiting at ${attempt.host.name}: ${message}`
      refresh(home, job, task)
    },
  })
}

function notBroughtHome(outcome: Outcome, cause: string): Outcome {
  return withoutFiles(outcome, `its outputs could not be brought home: ${cause}`)
}

/** The host took the attempt and has no trace of it: one of the two sites lost records. It may have run to its end. */
export function vanished(home: Home, live: LiveAttempt): void {
  const { job, task, attempt } = live
  const reason = 'the site no longer has it, and it may have run'
  if (job.record.spec.whenUnreachable === 'rerun' || attempt.standing !== 'current') {
    finish(home, live, { result: 'fault', reason })
    return
  }
  spend(home, live, undefined)
  close(home, live)
  task.reason = `site fault at ${attempt.host.name}: ${reason}`
  home.note(job, { type: 'fault', site: attempt.host.name, index: job.list.indexOf(task.task), reason, again: false })
  conclude(home, job, task, 'failed', attempt.host.name)
}

/** Closes the attempt. Its host hears so only after this turn's commit, and may then delete the files. */
function finish(home: Home, live: LiveAttempt, outcome: Outcome): void {
  const { job, task, attempt } = live
  spend(home, live, outcome.ranMs ?? (outcome.result === 'fault' && attempt.phase === 'running' ? undefined : 0))
  close(home, live)
  append(home.settled, attempt.host.id, keyOf(live))
  if (live.collecting !== undefined) job.progress.obstacle = undefined
  const position = attempt.phase === 'running' ? storeResult(home, live, outcome) : undefined

  const isCutShort = task.state === 'cancelled' && task.decidedBy === undefined && !task.delivery
  if (isCutShort && position !== undefined && hasDelivery(job, outcome)) {
    beginDelivery(home, job, task, { result: position }, task.site)
  } else if (isDecided(task)) refresh(home, job, task)
  else if (outcome.result === 'succeeded' && outcome.stdout?.cut) onLogCut(home, live, position)
  else if (outcome.result === 'succeeded') succeed(home, live, outcome, position)
  else if (attempt.standing !== 'current') {
    // A task that brings its hosts down is lost before any fault is reported, and must not go on doing so.
    if (outcome.result === 'fault' && !outcome.noRoom && !outcome.stopped && attempt.phase === 'running') task.faults++
    refresh(home, job, task)
  } else if (outcome.stopped && job.record.spec.checkpoint) onStopped(home, live, outcome, position)
  else if (wasCut(live, outcome)) onCutByCap(home, live, outcome)
  else if (couldNotStart(outcome)) startElsewhere(home, live, outcome)
  else if (outcome.noRoom && !attempt.isRented) waitForRoom(home, live, outcome)
  else if (metSitesLimit(live, outcome)) passOver(home, live, withAdvice(outcome))
  else retryOrFail(home, live, outcome, position)
}

function storeResult(home: Home, { job, task, attempt }: LiveAttempt, outcome: Outcome): number {
  const position = task.results++
  const site = attempt.host.name
  const { effects, nowMs } = home.context
  const record: ResultRecord = { job: task.job, task: task.task, position, attempt: attempt.number, site, outcome }
  if (attempt.isRented) record.isRented = true
  if (attempt.usedMs) record.usedMs = attempt.usedMs
  if (outcome.ranMs !== undefined) {
    // News of its start and of its end can both be late, so the earlier of the two reckonings is the better.
    const heardMs = attempt.standing === 'lost' ? nowMs : (task.startedMs ?? nowMs)
    record.startedMs = Math.max(job.record.submittedMs, Math.min(heardMs, nowMs - outcome.ranMs))
  } else {
    record.startedMs = attempt.startedMs
    record.endedMs = nowMs
  }
  effects.write({ kind: 'result', record })
  addUsage(job.progress, record)
  // A program that could not be started used nothing, and its host counts no attempt.
  if (home.isOwn(attempt.host) || (outcome.result === 'failed' && outcome.ranMs === undefined)) return position
  const seenMs = attempt.standing === 'current' ? nowMs - (task.startedMs ?? nowMs) : 0
  // Whatever its host says, it cannot have run for longer than its job has existed.
  const ranMs = Math.min(outcome.ranMs ?? seenMs, nowMs - job.record.submittedMs)
  effects.write({ kind: 'usage', record: usageOf({ kind: 'borrowed', site, user: job.record.user, ranMs }, job.shape) })
  return position
}

function succeed(home: Home, live: LiveAttempt, outcome: Outcome, position: number | undefined): void {
  const { job, task, attempt } = live
  const share = job.share(attempt.host, home.context.nowMs)
  share.setbacks = 0
  share.noRoom = undefined
  share.tally.setAside = undefined
  noteAble(live)
  if (returnsAll(job.record.spec)) noteReturned(home, live, outcome)
  if (!attempt.fedTo) {
    share.needsTopUp = true
    home.runTimes.learnAtSite(job, share, ((attempt.usedMs ?? 0) + (outcome.ranMs ?? 0)) / job.sizeOf(task.task))
  }
  task.reason = task.firstCause = undefined
  task.exitCode = outcome.exitCode ?? 0
  task.decidedBy = position
  noteUsed(live, outcome)
  concludeOnceDelivered(home, job, task, { state: 'succeeded', site: attempt.host.name, outcome })
}

/** Sites of the first release drop links, empty folders and dates. A job whose tasks make one file loses nothing there. */
function noteReturned(
  home: Home,
  { job, attempt }: LiveAttempt,
  { outputs = [], foldersAndLinks = [] }: Outcome,
): void {
  const { progress } = job
  const before = progress.returns
  const { neighbours } = home.context
  if (neighbours.lacks(attempt.host.id, { needs: ['trees'] }).length > 0) {
    if (before !== 'one-file') progress.filesOnlyAt ??= attempt.host.name
  } else if (outputs.length > 1 || foldersAndLinks.length > 0) progress.returns = 'tree'
  else if (before !== 'tree') progress.returns = 'one-file'
  const opensSites = !before && progress.returns === 'one-file'
  if (opensSites && neighbours.permittedBy({ needs: ['trees'] }).length < neighbours.size) home.wake(job)
}

/** What a task prints may be its result, so the job goes on at sites that keep all of it. */
function onLogCut(home: Home, live: LiveAttempt, position: number | undefined): void {
  live.job.progress.hasLongLogs = true
  if (live.attempt.standing !== 'current') refresh(home, live.job, live.task)
  else retryOrFail(home, live, { result: 'fault', reason: `it ${whyLacking('whole-logs')}` }, position)
}

/** It is neither the task's fault nor the site's. The task runs again where it can be allowed twice as long. */
function onCutByCap(home: Home, { job, task, attempt }: LiveAttempt, { ranMs = 0 }: Outcome): void {
  task.cutMs = Math.max(task.cutMs ?? 0, ranMs)
  home.note(job, { type: 'cut', site: attempt.host.name, index: job.list.indexOf(task.task), ranMs })
  refresh(home, job, task)
  home.wake(job)
}

/** The task's own failure costs a retry. Anything else is the site's fault, which costs none, but is capped. */
function retryOrFail(home: Home, live: LiveAttempt, outcome: Outcome, position: number | undefined): void {
  const { job, task, attempt } = live
  const isOwnFailure = outcome.result === 'failed'
  const site = attempt.host.name
  const reason = outcome.reason ?? 'no reason was given'
  const again = isOwnFailure ? ++task.failures <= job.record.spec.retries : ++task.faults < RULES.faultsPerTask
  noteSetback(home, job.share(attempt.host, home.context.nowMs))
  home.note(job, { type: isOwnFailure ? 'failed' : 'fault', site, index: job.list.indexOf(task.task), reason, again })

  const cause = isOwnFailure ? reason : `site fault at ${site}: ${reason}`
  task.firstCause ??= cause
  task.reason = cause === task.firstCause ? cause : `${cause} (first: ${task.firstCause})`
  task.exitCode = outcome.exitCode
  // A retry has the whole time limit again.
  if (isOwnFailure) task.usedMs = undefined
  if (isOwnFailure && again) task.usage = undefined
  // Where some sites cannot start it, this may be the only one that can.
  task.avoid = task.cannotStart ? undefined : attempt.host.id
  if (again) refresh(home, job, task)
  else {
    task.decidedBy = position
    noteUsed(live, outcome)
    concludeOnceDelivered(home, job, task, { state: 'failed', site, outcome })
  }
  // A failure earns its host no top-up, so whatever is left needs a round.
  home.wake(job)
}
