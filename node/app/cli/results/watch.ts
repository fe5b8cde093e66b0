/** Follows a job to its end, showing its progress, and says how it went. */

import { SingleBar } from 'cli-progress'
import { counted, formatDuration } from '../../../../protocols/units.ts'
import { type Client, type JobStatus, RpcError, UnreachableError } from '../../client/index.ts'
import {
  describeCostAndDeadline,
  describeCounts,
  describeDuration,
  describeSites,
  endedTasks,
  hasEnded,
  taskName,
} from '../../wording/status.ts'
import { printable } from '../../wording/text.ts'
import { withReconnect } from '../connect.ts'
import { EXIT, interruptibly } from '../exit.ts'
import { note } from '../output.ts'
import { readLog } from './log-reader.ts'

const REFRESH_SECONDS = 0.5
const WARN_AGAIN_MS = 600_000
const STDERR_LINES = 10
const STDERR_BYTES = 2_000

/** Returns the ended job, or its latest status once the time is up. The node must have answered before. */
export function watchJob(client: Client, jobId: string, timeoutSeconds = Infinity): Promise<JobStatus> {
  const ifInterrupted = `job ${jobId} carries on: \`peerbatch wait ${jobId}\` follows it, \`peerbatch cancel ${jobId}\` ends it`
  const untilMs = performance.now() + 1000 * timeoutSeconds
  const leftSeconds = (): number => Math.max(0, untilMs - performance.now()) / 1000
  return interruptibly(ifInterrupted, async (signal) => {
    const progress = process.stderr.isTTY && process.env.TERM !== 'dumb' ? progressBar() : progressLines()
    const ask = (): Promise<JobStatus> =>
      client.call('job.wait', { jobId, timeoutSeconds: Math.min(REFRESH_SECONDS, leftSeconds()) }, { signal })
    let reason: string | null = null
    let warned = { gist: '', atMs: -Infinity }
    try {
      for (;;) {
        const job = await withReconnect(ask, { signal, untilMs, tell: progress.tell })
        // A warning's figures move with each review, so one that differs only in those is repeated seldom.
        const gist = job.warning?.replace(/\d[\d.dhms]*/g, '') ?? ''
        if (job.warning && (gist !== warned.gist || performance.now() - warned.atMs > WARN_AGAIN_MS)) {
          progress.tell(`warning: ${job.warning}`)
          warned = { gist, atMs: performance.now() }
        }
        if (hasEnded(job) || leftSeconds() === 0) return job
        if (job.reason && job.reason !== reason) progress.tell(`${job.state}: ${job.reason}`)
        reason = job.reason
        progress.show(job)
      }
    } finally {
      progress.stop()
    }
  })
}

export function describeEnd(job: JobStatus): string {
  const took = job.endedAt ? ` after ${describeDuration(job.submittedAt, job.endedAt)}` : ''
  const sites = describeSites(job)
  const terms = [describeCostAndDeadline(job), job.warning].filter(Boolean).join('; ')
  return `job ${job.jobId} ${job.state}${took}: ${describeCounts(job.counts)}${sites && ` (${sites})`}${terms && `; ${terms}`}`
}

/** Fails the command unless the job succeeded. Tells the first cause, the end of that task's log, and how to see more. */
export async function reportFailure(client: Client, { jobId, state, counts, reason }: JobStatus): Promise<void> {
  if (state !== 'succeeded') process.exitCode = EXIT.failed
  if (reason && counts.failed + counts.cancelled > 0) note(`first cause: ${reason}`)
  if (counts.failed === 0) return
  try {
    const { tasks } = await client.call('job.tasks', { jobId, state: 'failed' })
    const [task] = tasks.sort((a, b) => (a.endedAt ?? '').localeCompare(b.endedAt ?? ''))
    if (!task) return
    const [step, round] = [task.step ?? undefined, task.round ?? undefined]
    let end = Buffer.alloc(0)
    for await (const { bytes } of readLog(client, { jobId, step, round, index: task.index, log: 'stderr' })) {
      end = Buffer.concat([end, bytes]).subarray(-STDERR_BYTES)
    }
    const lines = end
      .toString()
      .trimEnd()
      .split(/\r\n?|\n/)
      .slice(-STDERR_LINES)
    if (end.length > 0) note(`the standard error of task ${taskName(task)} ends:\n  ${lines.join('\n  ')}`)
    const ofStep = `${step ? ` --step ${step}` : ''}${round ? ` --round ${round}` : ''}`
    note(`see its log: peerbatch logs ${jobId}${ofStep} --task ${task.index} --stderr`)
    if (counts.failed > 1) note(`see all ${counted(counts.failed, 'failure')}: peerbatch tasks ${jobId} --state failed`)
  } catch (error) {
    // The job's result, not this detail, decides the exit status.
    if (!(error instanceof RpcError || error instanceof UnreachableError)) throw error
    note(`cannot show the failed task's log: ${error.message}`)
  }
}

const LEAST_GAP_MS = 5_000

interface Progress {
  show(job: JobStatus): void
  /** Prints a line that stays. */
  tell(text: string): void
  stop(): void
}

function describeWork(job: JobStatus): string {
  const { pending, cancelled } = job.counts
  return printable(
    [describeCostAndDeadline(job), describeSites(job), describeCounts({ pending, cancelled })]
      .filter(Boolean)
      .join('; '),
  )
}

function progressBar(): Progress {
  const drawn = new SingleBar({
    format: '[{bar}] {value}/{total} {elapsed}  {work}',
    barsize: 20,
    clearOnComplete: true,
    // Cut to the terminal's width, rather than switching off its wrapping, which a kill would leave off.
    linewrap: true,
  })
  const startedAtMs = performance.now()
  return {
    show(job) {
      const elapsed = formatDuration(Math.floor((performance.now() - startedAtMs) / 1000))
      const details = { elapsed, work: describeWork(job) }
      if (drawn.isActive) drawn.update(endedTasks(job), details)
      else drawn.start(job.taskCount, endedTasks(job), details)
    },
    tell(text) {
      // A bar clears the line on which it started, so it starts afresh below the text.
      drawn.stop()
      note(text)
    },
    stop: () => drawn.stop(),
  }
}

/** Where standard error is no terminal: lines that grow rarer as the wait goes on. */
function progressLines(): Progress {
  const startedAtMs = performance.now()
  let last = { line: '', state: '', atMs: 0 }
  return {
    show(job) {
      const atMs = performance.now() - startedAtMs
      const line = `${endedTasks(job)}/${job.taskCount} ended; ${describeWork(job)}`
      const news = job.state !== last.state && atMs < LEAST_GAP_MS
      if (line === last.line || (last.line && !news && atMs - last.atMs < Math.max(LEAST_GAP_MS, atMs / 20))) return
      note(line)
      last = { line, state: job.state, atMs }
    },
    tell: note,
    stop() {},
  }
}
