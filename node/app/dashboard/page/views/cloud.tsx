/** The site's rented instances, and its money for the month. */
import type { JSX } from 'preact'
import type { Result, State } from '../../../../../protocols/rpc.ts'
import { describeDuration } from '../../../wording/status.ts'
import { money } from '../../../wording/text.ts'
import { linkTo } from '../address.ts'
import { nowIso, whole } from '../format.ts'
import { useLive } from '../polling.ts'
import { OWNER } from '../session.ts'
import { Time } from '../widgets/events.tsx'
import { Awaited, Empty, Figure, Notice, Panel } from '../widgets/panel.tsx'
import { Badge, Bar } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'

type Instance = Result<'cloud.status'>['instances'][number]

const LOOKS: Partial<Record<Instance['state'], State>> = { pending: 'queued', running: 'running' }

const COLUMNS: Column<Instance>[] = [
  { title: 'Instance', kind: 'name', cell: ({ id }) => <span class="id">{id ?? 'requested'}</span> },
  { title: 'State', cell: ({ state }) => <Badge state={LOOKS[state] ?? 'cancelled'} label={state} /> },
  { title: 'Type', cell: ({ type }) => type },
  { title: 'Market', cell: ({ market }) => market },
  {
    title: 'Job',
    cell: ({ jobId }) =>
      jobId && (
        <a class="id" href={linkTo(['jobs', jobId])}>
          {jobId}
        </a>
      ),
  },
  { title: 'Launched', cell: ({ launchedAt }) => <Time at={launchedAt} /> },
  {
    title: 'Time',
    kind: 'number',
    cell: ({ launchedAt, endedAt }) => describeDuration(launchedAt, endedAt ?? nowIso()),
  },
  { title: 'Cost', kind: 'number', cell: ({ costUsd }) => money(costUsd) },
]

/** Every user is told the whole site's money, but only of their own instances. */
export function Cloud({ user }: { user: string }): JSX.Element {
  const live = useLive('cloud.status', {})
  if (!live.data) return <Awaited live={live} />
  const { instances, spentUsd, committedUsd, monthlyBudgetUsd, paused } = live.data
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
        </Figure>
        <Figure label="Committed" value={money(committedUsd)}>
          <p>Set aside for leases that have not run out</p>
        </Figure>
        <Figure label={`${title} now`} value={whole(instances.filter(({ endedAt }) => endedAt === null).length)} />
      </div>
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
