/** A job's progress on standard error: a bar on a terminal, and elsewhere lines that grow rarer as the wait goes on. */
import { SingleBar } from 'cli-progress'
import { formatDuration } from '../../../../protocols/units.ts'
import type { JobStatus } from '../../client/index.ts'
import { describeCostAndDeadline, describeCounts, describeSites, endedTasks } from '../../wording/status.ts'
import { printable } from '../../wording/text.ts'
import { note } from '../output.ts'

const LEAST_GAP_MS = 5_000

export interface Progress {
  show(job: JobStatus): void
  /** Prints a line that stays. */
  tell(text: string): void
  stop(): void
}

export function startProgress(): Progress {
  return process.stderr.isTTY && process.env.TERM !== 'dumb' ? bar() : lines()
}

function describeWork(job: JobStatus): string {
  const { pending, cancelled } = job.counts
  return printable(
    [describeCostAndDeadline(job), describeSites(job), describeCounts({ pending, cancelled })]
      .filter(Boolean)
      .join('; '),
  )
}

function bar(): Progress {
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

function lines(): Progress {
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
