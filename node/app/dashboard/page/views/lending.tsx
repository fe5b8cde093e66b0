/** The hours that this site lent and borrowed, and the guests that are here now. */
import type { JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import type { GuestJob, UsageRow } from '../../../../../protocols/rpc/usage.ts'
import { printable } from '../../../wording/text.ts'
import type { Query } from '../address.ts'
import { hours, whole } from '../format.ts'
import { useLive } from '../polling.ts'
import { OWNER } from '../session.ts'
import { Choices } from '../widgets/choices.tsx'
import { Time } from '../widgets/events.tsx'
import { Awaited, Empty, Figure, Panel } from '../widgets/panel.tsx'
import { Bar } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'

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

const GUEST_COLUMNS: Column<GuestJob>[] = [
  { title: 'From', kind: 'name', cell: ({ site }) => site },
  { title: 'User', cell: ({ user }) => <bdi>{printable(user)}</bdi> },
  { title: 'Since', cell: ({ acceptedAt }) => <Time at={acceptedAt} /> },
  { title: 'Queued', kind: 'number', cell: ({ queued }) => whole(queued) },
  { title: 'Running', kind: 'number', cell: ({ running }) => whole(running) },
  { title: 'CPUs', kind: 'number', cell: ({ cpus }) => whole(cpus) },
  { title: 'GPUs', kind: 'number', isOptional: true, cell: ({ gpus }) => gpus || null },
  { title: 'Program', kind: 'text', cell: ({ program }) => <span class="id">{printable(program)}</span> },
]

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
          />
        ))}
      </div>
      {user === OWNER && <Guests />}
      <Panel title={user === OWNER ? 'Hours by site and user' : 'Your hours by site'}>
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
    { title: 'User', cell: ({ user }) => <bdi>{printable(user)}</bdi> },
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

function Guests(): JSX.Element {
  const live = useLive('guest.list', {}, EVERY_MS)
  const jobs = live.data?.jobs
  return (
    <Panel title="Guests here now">
      {!jobs ? (
        <Awaited live={live} />
      ) : jobs.length > 0 ? (
        <Table
          rows={jobs.slice(0, ROWS_SHOWN)}
          columns={GUEST_COLUMNS}
          keyOf={({ site, jobId }) => `${site} ${jobId}`}
        />
      ) : (
        <Empty>No other site has tasks here.</Empty>
      )}
      {jobs && jobs.length > ROWS_SHOWN && (
        <footer>
          These are the oldest of {whole(jobs.length)}. For all: <code>peerbatch jobs --guests</code>
        </footer>
      )}
    </Panel>
  )
}
