/** The site's rented instances, and its money for the month. */
import type { JSX } from 'preact'
import type { Result, State } from '../../../../../protocols/rpc.ts'
import { describeDuration } from '../../../wording/status.ts'
import { money } from '../../../wording/text.ts'
import { nowIso, whole } from '../format.ts'
import { useLive } from '../polling.ts'
import { OWNER } from '../session.ts'
import { Time } from '../widgets/events.tsx'
import { JobLink } from '../widgets/job-link.tsx'
import { Awaited, Empty, Figure, Notice, Panel, Prose } from '../widgets/panel.tsx'
import { Badge, Bar } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'

type Instance = Result<'cloud.status'>['instances'][number]

const LOOKS: Partial<Record<Instance['state'], State>> = { pending: 'queued', running: 'running' }

const COLUMNS: Column<Instance>[] = [
  { title: 'Instance', kind: 'name', cell: ({ id }) => <span class="id">{id ?? 'requested'}</span> },
  {
    title: 'State',
    cell: ({ state, failure }) =>
      failure ? (
        <Badge state="failed" label={state === 'terminated' ? 'failed' : state} />
      ) : (
        <Badge state={LOOKS[state] ?? 'cancelled'} label={state} />
      ),
  },
  { title: 'Type', cell: ({ type }) => type },
  { title: 'Market', cell: ({ market }) => market },
  { title: 'Job', cell: ({ jobId }) => jobId && <JobLink jobId={jobId} /> },
  { title: 'Launched', cell: ({ launchedAt }) => <Time at={launchedAt} /> },
  {
    title: 'Time',
    kind: 'number',
    cell: ({ launchedAt, endedAt }) => describeDuration(launchedAt, endedAt ?? nowIso()),
  },
  { title: 'Cost', kind: 'number', cell: ({ costUsd }) => money(costUsd) },
]

/** One that the provider refused, or an instance that never came to work. */
type FailedLaunch = Result<'cloud.status'>['refused'][number] & { id?: string | null }

const FAILURE_COLUMNS: Column<FailedLaunch>[] = [
  { title: 'Launch', kind: 'name', cell: ({ at }) => <Time at={at} /> },
  { title: 'Instance', isOptional: true, cell: ({ id }) => id && <span class="id">{id}</span> },
  { title: 'Type', cell: ({ type, market }) => `${type}, ${market}` },
  { title: 'Job', cell: ({ jobId }) => jobId && <JobLink jobId={jobId} /> },
  { title: 'Cause', kind: 'text', cell: ({ reason }) => <Prose text={reason} /> },
]
const FAILURES_SHOWN = 10

/** Every user is told the whole site's money, but only of their own instances. */
export function Cloud({ user }: { user: string }): JSX.Element {
  const live = useLive('cloud.status', {})
  if (!live.data) return <Awaited live={live} />
  const { instances, refused, spentUsd, committedUsd, monthlyBudgetUsd, paused } = live.data
  const heading = (
    <header class="heading">
      <h1>Cloud</h1>
    </header>
  )
  if (monthlyBudgetUsd === 0 && spentUsd === 0 && instances.length === 0) {
    return (
      <>
        {heading}
        <div class="panel">
          <Empty>This site rents nothing: its site.yaml has no cloud with a monthly budget.</Empty>
        </div>
      </>
    )
  }
  const title = user === OWNER ? 'Instances' : 'Your instances'
  const rows = instances.toSorted(
    (a, b) => Number(a.endedAt !== null) - Number(b.endedAt !== null) || b.launchedAt.localeCompare(a.launchedAt),
  )
  const died = instances.flatMap((row) => (row.failure ? { ...row, at: row.launchedAt, reason: row.failure } : []))
  const failures: FailedLaunch[] = [...refused, ...died]
    .sort((a, b) => b.at.localeCompare(a.at))
    .slice(0, FAILURES_SHOWN)
  const parts = [
    { value: spentUsd, tone: 'money' },
    { value: committedUsd, tone: 'money ahead' },
  ]
  return (
    <>
      {heading}
      {paused && <Notice tone="warning" label="No launches" text={paused} />}
      <div class="figures">
        <Figure label="Spent by the site this month" value={money(spentUsd)} unit={`of ${money(monthlyBudgetUsd)}`}>
          <Bar total={Math.max(monthlyBudgetUsd, spentUsd + committedUsd)} parts={parts} />
          <p>What is spent and committed stays within this monthly budget</p>
        </Figure>
        <Figure label="Committed" value={money(committedUsd)}>
          <p>Set aside for the time that running instances may still use. What they do not use is freed</p>
        </Figure>
        <Figure label={`${title} now`} value={whole(instances.filter(({ endedAt }) => endedAt === null).length)} />
      </div>
      {failures.length > 0 && (
        <Panel title="Latest failed launches">
          <Table rows={failures} columns={FAILURE_COLUMNS} keyOf={(row) => `${failures.indexOf(row)}`} />
        </Panel>
      )}
      <Panel title={title}>
        {rows.length > 0 ? (
          <Table rows={rows} columns={COLUMNS} keyOf={(row) => row.id ?? `${rows.indexOf(row)}`} />
        ) : (
          <Empty>None so far. A job with a budget rents when the federation cannot serve it in time.</Empty>
        )}
      </Panel>
    </>
  )
}
