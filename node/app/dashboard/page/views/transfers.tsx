/** Files on their way between this site and others. */
import type { JSX } from 'preact'
import type { Transfer } from '../../../../../protocols/rpc/site.ts'
import { formatBandwidth, formatSize } from '../../../../../protocols/units.ts'
import { sentence } from '../format.ts'
import { type OfJob, useLive } from '../polling.ts'
import { JobLink } from '../widgets/job-link.tsx'
import { Awaited, Empty, Panel } from '../widgets/panel.tsx'
import { Bar } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'

const NOTE = 'Transfers of 1 MiB or more. Those on one link share its speed. Outputs include logs and checkpoints.'

const COLUMNS: Column<Transfer>[] = [
  {
    title: 'Files',
    kind: 'name',
    cell: ({ kind, direction, site }) => `${sentence(kind)} ${direction === 'in' ? 'from' : 'to'} ${site}`,
  },
  {
    title: 'Progress',
    kind: 'bar',
    cell: ({ doneBytes, totalBytes }) => (
      <span class="progress">
        <Bar total={totalBytes} parts={[{ value: doneBytes, tone: 'running' }]} />
        <span>
          {formatSize(doneBytes)} <span class="quiet">of {formatSize(totalBytes)}</span>
        </span>
      </span>
    ),
  },
  {
    title: 'Link speed',
    kind: 'number',
    cell: ({ linkBytesPerSecond }) => (linkBytesPerSecond ? formatBandwidth(linkBytesPerSecond) : 'not measured yet'),
  },
]

const JOB_COLUMN: Column<Transfer> = {
  title: 'Job',
  cell: ({ jobId }) => (jobId ? <JobLink jobId={jobId} /> : 'a guest’s'),
}

export function SiteTransfers(): JSX.Element {
  const live = useLive('transfer.list', {})
  const rows = live.data?.transfers
  return (
    <Panel title="Transfers" note={NOTE}>
      {!rows ? (
        <Awaited live={live} />
      ) : rows.length > 0 ? (
        <Table rows={rows} columns={[...COLUMNS, JOB_COLUMN]} keyOf={(row) => `${rows.indexOf(row)}`} />
      ) : (
        <Empty>No files are on their way.</Empty>
      )}
    </Panel>
  )
}

/** It is there only while something moves. With `site`, only what goes there or comes from there. */
export function JobTransfers({ job: { jobId }, everyMs, site }: OfJob & { site?: string }): JSX.Element | null {
  const rows = useLive('transfer.list', { jobId }, everyMs).data?.transfers.filter(
    (row) => row.site === (site ?? row.site),
  )
  if (!rows?.length) return null
  return (
    <Panel title={site ? 'Transfers of its job' : 'Transfers'} note={NOTE}>
      <Table rows={rows} columns={COLUMNS} keyOf={({ kind, site }) => `${kind} ${site}`} />
    </Panel>
  )
}
