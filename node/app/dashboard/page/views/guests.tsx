/** Other sites' work at this one, and the owner's control of it. */
import type { JSX } from 'preact'
import type { GuestJob } from '../../../../../protocols/rpc/usage.ts'
import type { Result } from '../../../../../protocols/rpc.ts'
import { printable } from '../../../wording/text.ts'
import { whole } from '../format.ts'
import { useLive } from '../polling.ts'
import { Time } from '../widgets/events.tsx'
import { Name } from '../widgets/name.tsx'
import { Awaited, Empty, Panel } from '../widgets/panel.tsx'
import { Badge } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'
import { Allow, BarAnyone, BarGuest, Drain, type Party, partyName, Resume, Stop } from './guest-actions.tsx'

type List = Result<'guest.list'>
type ShutOut = Party & { jobId?: string }

const EVERY_MS = 2_000
const ROWS_SHOWN = 200
const STOPPED_SHOWN = 20

const GUEST_COLUMNS: Column<GuestJob>[] = [
  {
    title: 'Guest',
    kind: 'title',
    cell: (job) => (
      <>
        <Name text={partyName(job)} />
        <small class="id" title={job.program}>
          {job.jobId} · {printable(job.program)}
        </small>
      </>
    ),
  },
  { title: 'Since', cell: ({ acceptedAt }) => <Time at={acceptedAt} /> },
  { title: 'Queued', kind: 'number', cell: ({ queued }) => whole(queued) },
  { title: 'Running', kind: 'number', cell: ({ running }) => whole(running) },
  { title: 'CPUs', kind: 'number', cell: ({ cpus }) => whole(cpus) },
  { title: 'GPUs', kind: 'number', isOptional: true, cell: ({ gpus }) => gpus || null },
  {
    title: 'Actions',
    kind: 'controls',
    cell: (job) => (
      <div class="tools">
        <Stop job={job} />
        <BarGuest job={job} />
      </div>
    ),
  },
]

const SHUT_OUT_COLUMNS: Column<ShutOut>[] = [
  { title: 'Guest', kind: 'name', cell: partyName },
  {
    title: 'Refused',
    kind: 'text',
    cell: ({ user, jobId }) => (jobId ? `job ${jobId}` : `every job of this ${user === null ? 'site' : 'user'}`),
  },
  {
    title: 'Actions',
    kind: 'controls',
    cell: (party) => (
      <div class="tools">
        <Allow party={party} />
      </div>
    ),
  },
]

export function Guests(): JSX.Element {
  const live = useLive('guest.list', {}, EVERY_MS)
  if (!live.data) {
    return (
      <Panel title="Guests here now">
        <Awaited live={live} />
      </Panel>
    )
  }
  const { jobs, barred, stopped, drained } = live.data
  const shutOut: ShutOut[] = [...barred, ...stopped.slice(-STOPPED_SHOWN)]
  const tools = (
    <>
      <LendingState {...live.data} />
      <div class="tools">
        <BarAnyone />
        <Drain />
        {drained && <Resume />}
      </div>
    </>
  )
  const more = jobs.length > ROWS_SHOWN && (
    <>
      These are the oldest of {whole(jobs.length)}. For all: <code>peerbatch jobs --guests</code>
    </>
  )
  return (
    <>
      <Panel title="Guests here now" tools={tools} note={more}>
        {jobs.length > 0 ? (
          <Table
            rows={jobs.slice(0, ROWS_SHOWN)}
            columns={GUEST_COLUMNS}
            keyOf={({ site, jobId }) => `${site} ${jobId}`}
          />
        ) : (
          <Empty>No other site has tasks here.</Empty>
        )}
      </Panel>
      {shutOut.length > 0 && (
        <Panel
          title="Barred and stopped"
          note={stopped.length > STOPPED_SHOWN && `These are the latest of ${whole(stopped.length)} stopped jobs.`}
        >
          <Table
            rows={shutOut}
            columns={SHUT_OUT_COLUMNS}
            keyOf={({ site, user, jobId }) => JSON.stringify([site, user, jobId])}
          />
        </Panel>
      )}
    </>
  )
}

function LendingState({ drained, lends }: List): JSX.Element {
  if (drained) return <Badge state="queued" label={drained === 'all' ? 'drained of all tasks' : 'drained of guests'} />
  return lends ? (
    <Badge state="succeeded" label="lending" />
  ) : (
    <Badge state="cancelled" label="site.yaml lends to nobody" />
  )
}
