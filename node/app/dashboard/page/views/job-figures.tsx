/** A job against its three measures: its tasks, its deadline and its budget. */

import type { JSX } from 'preact'
import type { JobStatus } from '../../../../../protocols/rpc.ts'
import { describeDuration, describeMargin, endedTasks, endMsOf } from '../../../wording/status.ts'
import { money } from '../../../wording/text.ts'
import { many, nowIso, whole } from '../format.ts'
import { Time } from '../widgets/events.tsx'
import { Figure } from '../widgets/panel.tsx'
import { Bar, CountsBar, CountsKey } from '../widgets/states.tsx'

export function isLate(job: JobStatus): boolean {
  return job.deadlineAt !== null && endMsOf(job) > Date.parse(job.deadlineAt)
}

export function JobFigures({ job }: { job: JobStatus }): JSX.Element {
  const { counts, taskCount, costUsd, budgetUsd } = job
  return (
    <div class="figures">
      <Figure label="Progress" value={whole(endedTasks(job))} unit={`of ${many(taskCount, 'task')} ended`}>
        <CountsBar counts={counts} />
        <CountsKey counts={counts} />
      </Figure>
      <Finish job={job} />
      <Figure
        label="Spent on rented instances"
        value={money(costUsd)}
        unit={budgetUsd > 0 ? `of a ${money(budgetUsd)} budget` : undefined}
      >
        <Bar total={Math.max(budgetUsd, costUsd)} parts={[{ value: costUsd, tone: 'money' }]} />
        <p>
          {budgetUsd > 0
            ? `${money(Math.max(0, budgetUsd - costUsd))} is left, and the job cannot spend more`
            : 'No budget, so nothing is rented. Other sites cost nothing'}
        </p>
      </Figure>
    </div>
  )
}

/** The bar runs from the submission to the end or the deadline, whichever is later. */
function Finish({ job }: { job: JobStatus }): JSX.Element {
  const { submittedAt, expectedEndAt, endedAt, deadlineAt } = job
  const since = (ms: number): number => Math.max(0, ms - Date.parse(submittedAt))
  const [endMs, goneMs] = [since(endMsOf(job)), since(endedAt ? Date.parse(endedAt) : Date.now())]
  const dueMs = deadlineAt ? since(Date.parse(deadlineAt)) : undefined
  const at = endedAt ?? (expectedEndAt && new Date(endMsOf(job)).toISOString())
  const span = at && (endedAt ? `after ${describeDuration(submittedAt, at)}` : `in ${describeDuration(nowIso(), at)}`)
  const tone = isLate(job) ? 'failed' : 'time'
  const parts = [
    { value: goneMs, tone },
    { value: endMs - goneMs, tone: `${tone} ahead` },
  ]
  const margin = describeMargin(job)
  return (
    <Figure
      label={endedAt ? 'Ended' : 'Expected finish'}
      value={at ? <Time at={at} /> : <span class="quiet">Not known yet</span>}
      unit={span ?? undefined}
    >
      <Bar total={Math.max(endMs, dueMs ?? 0)} parts={deadlineAt || (at && !endedAt) ? parts : []} mark={dueMs} />
      {deadlineAt ? (
        <p class={isLate(job) ? 'bad' : undefined}>
          Deadline <Time at={deadlineAt} />
          {margin && `, ${margin}`}
        </p>
      ) : (
        <p>No deadline</p>
      )}
    </Figure>
  )
}
