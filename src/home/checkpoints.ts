/**
 * A task's checkpoint at its home. One counts only once all of its files are here, and then replaces the last in one
 * commit. Only the task's newest attempt can replace it, so a stale attempt never undoes a later one's work, and an
 * attempt that waits to start still finds what it was assigned.
 */
import type { Checkpoint } from '../../protocols/checkpoint.ts'
import { LIMITS } from '../../protocols/limits.ts'
import type { Outcome } from '../../protocols/outcome.ts'
import { isFile, treeProblems } from '../../protocols/tree.ts'
import { isDecided } from '../model/records/home.ts'
import { joinUsage } from '../model/records/usage-totals.ts'
import { RULES } from '../model/rules.ts'
import type { Home } from './state/home.ts'
import { keyOf, type LiveAttempt } from './state/host-link.ts'
import { conclude, refresh } from './state/task-states.ts'

/** For one that a running attempt offers. Its host repeats the offer until it has had an answer. */
export function onCheckpointOffered(home: Home, live: LiveAttempt, checkpoint: Checkpoint): void {
  if (live.fetchingCheckpoint !== undefined) return
  const answer = (): void =>
    home.context.effects.send(live.attempt.host.id, { type: 'checkpointed', ...keyOf(live), number: checkpoint.number })
  live.fetchingCheckpoint = bringHome(home, live, checkpoint, () => {
    live.fetchingCheckpoint = undefined
    answer()
  })
}

/** For an ended attempt's last. Its task is not placed again before `then`, and so resumes from this one. */
export function collectCheckpoint(home: Home, live: LiveAttempt, checkpoint: Checkpoint, then: () => void): void {
  const ticket = bringHome(home, live, checkpoint, () => {
    live.collecting = undefined
    then()
  })
  if (ticket !== undefined) live.collecting = ticket
}

/** Returns the transfer's ticket, unless `then` has been called already. */
function bringHome(home: Home, live: LiveAttempt, checkpoint: Checkpoint, then: () => void): number | undefined {
  const { job, task, attempt } = live
  const onArrived = (): void => {
    if (isWanted(live, checkpoint)) keep(home, live, checkpoint)
    then()
  }
  if (home.isOwn(attempt.host) || !isWanted(live, checkpoint)) return void onArrived()
  return home.transfers.start({
    from: attempt.host.id,
    job: job.record.id,
    blobs: checkpoint.tree.filter(isFile),
    onArrived,
    onUnavailable: then,
    onNoSpace: (message) => {
      task.reason = `its checkpoint is waiting at ${attempt.host.name}: ${message}`
      refresh(home, job, task)
    },
  })
}

function isWanted({ job, task, attempt }: LiveAttempt, { number, tree }: Checkpoint): boolean {
  const { generation = 0 } = attempt
  const kept = task.checkpoint
  if (!job.record.spec.checkpoint || isDecided(task)) return false
  if (task.open.some((other) => (other.generation ?? 0) > generation)) return false
  if (kept && (generation - kept.generation || number - kept.number) <= 0) return false
  const fits = job.inputsOf(task.task).length + tree.length <= LIMITS.entriesPerTree
  return fits && treeProblems(tree).next().done === true && contentOf(tree) !== contentOf(kept?.tree ?? [])
}

/** Dates are left out, as to save the same state again is no progress. */
function contentOf(tree: Checkpoint['tree']): string {
  return tree
    .map(({ path, sha256, link }) => JSON.stringify([path, sha256, link]))
    .sort()
    .join()
}

function keep(home: Home, { job, task, attempt }: LiveAttempt, checkpoint: Checkpoint): void {
  const { effects, nowMs } = home.context
  const { generation = 0, usedMs = 0, number, host } = attempt
  task.checkpoint = { ...checkpoint, generation, attempt: number, site: host.name, atMs: nowMs }
  task.usedMs = usedMs + checkpoint.ranMs
  // A task that gets on is not the cause of the faults that it has met, however many a long life brings.
  task.faults = task.idleSlices = 0
  if (attempt.standing === 'current') task.reason = undefined
  effects.write({ kind: 'checkpoint-files', record: { job: task.job, task: task.task, files: checkpoint.tree } })
  refresh(home, job, task)
}

/** Whether a later attempt has saved its work, so that this one's is of no use unless it gets to the end. */
export function isSuperseded({ task, attempt }: LiveAttempt): boolean {
  return (task.checkpoint?.generation ?? 0) > (attempt.generation ?? 0)
}

/** For the attempt that ends a task. The slices that it went on from count too, as they do towards the time limit. */
export function noteUsed({ task, attempt }: LiveAttempt, { ranMs, usage }: Outcome): void {
  task.ranMs = ranMs === undefined ? attempt.usedMs : (attempt.usedMs ?? 0) + ranMs
  task.usage = joinUsage(task.usage, usage)
}

/** For a current attempt that its site stopped, once it is closed. That costs nothing, unless the task never gets on. */
export function onStopped(home: Home, live: LiveAttempt, outcome: Outcome, position: number | undefined): void {
  const { job, task, attempt } = live
  const { stopped, reason = 'no reason was given' } = outcome
  const site = attempt.host.name
  const isSaved = task.checkpoint !== undefined && task.checkpoint.generation === attempt.generation
  if (isSaved) task.usage = joinUsage(task.usage, outcome.usage)
  const isIdle = stopped === 'slice' && !isSaved
  if (isIdle) task.idleSlices = (task.idleSlices ?? 0) + 1
  // Another site may allow it longer.
  task.avoid = isIdle && !task.cannotStart ? attempt.host.id : undefined
  home.note(job, { type: 'stopped', site, index: job.list.indexOf(task.task), reason, isSaved })
  if ((task.idleSlices ?? 0) < RULES.slicesWithoutProgress) refresh(home, job, task)
  else {
    task.reason =
      `no progress: ${task.idleSlices} slices in a row left no new checkpoint, the last at ${site} (${reason}). ` +
      `Have the program save ${job.record.spec.checkpoint?.paths[0]} sooner and close it, or use a site that allows more time`
    task.decidedBy = position
    noteUsed(live, outcome)
    conclude(home, job, task, 'failed', site)
  }
  home.wake(job)
}
