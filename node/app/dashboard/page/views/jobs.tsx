/** The list of jobs. */
import type { JSX } from 'preact'
import type { JobStatus } from '../../../../../protocols/rpc.ts'
import { describeDuration, describeJobState, describeMargin } from '../../../wording/status.ts'
import { money, printable } from '../../../wording/text.ts'
import { linkTo, type Query } from '../address.ts'
import { nowIso, sentence } from '../format.ts'
import { useLive } from '../polling.ts'
import { OWNER } from '../session.ts'
import { Choices, cursorOf, Pager } from '../widgets/choices.tsx'
import { Time } from '../widgets/events.tsx'
import { Awaited, Empty } from '../widgets/panel.tsx'
import { Badge, Progress, stateNamed } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'
import { isLate } from './job-figures.tsx'

const PAGE_SIZE = 50
const FILTERS = ['running', 'queued', 'pending', 'succeeded', 'failed', 'cancelled']

const COLUMNS: Column<JobStatus>[] = [
  { title: 'Job', kind: 'title', cell: (job) => <Name job={job} /> },
  { title: 'State', cell: (job) => <Badge state={job.state} label={describeJobState(job)} /> },
  { title: 'Succeeded', kind: 'bar', cell: (job) => <Progress {...job} /> },
  { title: 'Submitted', cell: ({ submittedAt }) => <Time at={submittedAt} /> },
  { title: 'Finish', cell: finishOf },
  { title: 'Spent', kind: 'number', isOptional: true, cell: spendOf },
]

export function Jobs({ readOnly, query }: { readOnly: boolean; query: Query }): JSX.Element {
  const state = stateNamed(query.state)
  const live = useLive('job.list', { state, limit: PAGE_SIZE, cursor: cursorOf(query) })
  const choices = [{ label: 'All' }, ...FILTERS.map((value) => ({ value, label: sentence(value) }))]
  return (
    <>
      <header class="heading">
        <h1>Jobs</h1>
        <div class="actions">
          <Choices label="Jobs by state" name="state" chosen={state} choices={choices} />
          {!readOnly && (
            <a class="button primary" href={linkTo(['submit'])}>
              New job
            </a>
          )}
        </div>
      </header>
      <div class="panel">
        {!live.data ? (
          <Awaited live={live} />
        ) : live.data.jobs.length > 0 ? (
          <Table rows={live.data.jobs} columns={COLUMNS} keyOf={(job) => job.jobId} />
        ) : state || readOnly ? (
          <Empty>No {state} jobs.</Empty>
        ) : (
          <Empty>
            No jobs yet. One appears here as soon as you submit it, with <i>New job</i> or in a shell:
            <code>peerbatch submit -- sleep 30</code>
          </Empty>
        )}
        {live.data && <Pager query={query} nextCursor={live.data.nextCursor} />}
      </div>
    </>
  )
}

function Name({ job: { jobId, name, user, reason, warning } }: { job: JobStatus }): JSX.Element {
  const remark = warning ?? reason
  return (
    <>
      <a href={linkTo(['jobs', jobId])} title={name}>
        <bdi>{printable(name)}</bdi>
      </a>
      <small title={remark ?? undefined}>
        <span class="id">{jobId}</span>
        {user !== OWNER && ` · ${user}`}
        {remark && ` · ${printable(remark)}`}
      </small>
    </>
  )
}

function finishOf(job: JobStatus): JSX.Element | null {
  const [end, margin] = [describeEnd(job), describeMargin(job)]
  if (!end && !margin) return null
  return (
    <>
      {end} {margin && <small class={isLate(job) ? 'bad' : undefined}>deadline {margin}</small>}
    </>
  )
}

function describeEnd({ submittedAt, expectedEndAt, endedAt }: JobStatus): string | null {
  if (endedAt) return `after ${describeDuration(submittedAt, endedAt)}`
  if (!expectedEndAt) return null
  return expectedEndAt > nowIso() ? `in about ${describeDuration(nowIso(), expectedEndAt)}` : 'any moment'
}

function spendOf({ costUsd, budgetUsd }: JobStatus): JSX.Element | null {
  if (costUsd === 0 && budgetUsd === 0) return null
  return (
    <>
      {money(costUsd)} <small>of {money(budgetUsd)}</small>
    </>
  )
}
