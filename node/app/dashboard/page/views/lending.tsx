/** The hours that this site lent and borrowed, and the guests that are here now. */
import type { JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import type { UsageRow } from '../../../../../protocols/rpc/usage.ts'
import type { Query } from '../address.ts'
import { hours, whole } from '../format.ts'
import { useLive } from '../polling.ts'
import { OWNER } from '../session.ts'
import { Choices } from '../widgets/choices.tsx'
import { Awaited, Empty, Figure, Panel } from '../widgets/panel.tsx'
import { Bar } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'
import { Guests } from './guests.tsx'

const EVERY_MS = 2_000
const ROWS_SHOWN = 200
const DAY_MS = 86_400_000

const PERIODS = [
  { value: 'day', label: '24 hours', days: 1 },
  { value: 'week', label: '7 days', days: 7 },
  { value: undefined, label: '30 days', days: 30 },
  { value: 'all', label: 'All time', days: undefined },
]

const KINDS = { lent: 'Lent', borrowed: 'Borrowed', home: 'At home', bought: 'Rented' }

function meaningOf(kind: UsageRow['kind'], user: string): string {
  const tasks = user === OWNER ? 'This site’s tasks' : 'Your tasks'
  return {
    lent: 'Other sites’ tasks, run here',
    borrowed: `${tasks}, run at other sites`,
    home: `${tasks}, run here`,
    bought: `${tasks}, run on cloud instances`,
  }[kind]
}

export function Lending({ user, query }: { user: string; query: Query }): JSX.Element {
  const days = PERIODS.find(({ value }) => value === query.period)?.days
  const since = useMemo(() => (days ? new Date(Date.now() - days * DAY_MS).toISOString() : undefined), [days])
  const live = useLive('site.usage', { since }, EVERY_MS)
  const kinds = Object.entries(KINDS).filter(([kind]) => user === OWNER || kind !== 'lent')
  return (
    <>
      <header class="heading">
        <h1>Lending</h1>
        <Choices label="Period" name="period" chosen={query.period} choices={PERIODS} />
      </header>
      <div class="figures">
        {kinds.map(([kind, label]) => (
          <Figure
            key={kind}
            label={label}
            value={live.data ? hours(live.data.cpuHours[kind as UsageRow['kind']]) : '–'}
            unit="CPU hours"
          >
            <p>{meaningOf(kind as UsageRow['kind'], user)}</p>
          </Figure>
        ))}
      </div>
      {user === OWNER && <Guests />}
      <Panel
        title={user === OWNER ? 'Hours by site and user' : 'Your hours by site'}
        note="A CPU hour is one CPU reserved for one hour, busy or not. An attempt counts once it has ended, failed ones too."
      >
        {live.data ? <Hours rows={live.data.usage} /> : <Awaited live={live} />}
      </Panel>
    </>
  )
}

function Hours({ rows }: { rows: UsageRow[] }): JSX.Element {
  const largest = rows.toSorted((a, b) => b.cpuHours - a.cpuHours).slice(0, ROWS_SHOWN)
  const total = largest[0]?.cpuHours
  if (total === undefined) return <Empty>No task has ended in this period.</Empty>
  const columns: Column<UsageRow>[] = [
    { title: 'Where', kind: 'name', cell: placeOf },
    { title: 'User', cell: ({ user }) => user },
    {
      title: 'CPU hours',
      kind: 'bar',
      cell: ({ kind, cpuHours }) => (
        <span class="progress wide">
          <Bar total={total} parts={[{ value: cpuHours, tone: kind }]} />
          <span>{hours(cpuHours)}</span>
        </span>
      ),
    },
    {
      title: 'GPU hours',
      kind: 'number',
      isOptional: true,
      cell: ({ gpuHours }) => (gpuHours ? hours(gpuHours) : null),
    },
    { title: 'Attempts', kind: 'number', cell: ({ attempts }) => whole(attempts) },
  ]
  return (
    <>
      <Table rows={largest} columns={columns} keyOf={({ kind, site, user }) => `${kind} ${site} ${user}`} />
      {rows.length > largest.length && (
        <footer>
          These are the largest of {whole(rows.length)}. For all: <code>peerbatch usage</code>
        </footer>
      )}
    </>
  )
}

function placeOf({ kind, site }: UsageRow): string {
  return { lent: `Lent to ${site}`, borrowed: `Borrowed from ${site}`, home: KINDS.home, bought: KINDS.bought }[kind]
}
