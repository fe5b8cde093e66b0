/** What a job's unfinished tasks would resume from. */
import type { JSX } from 'preact'
import type { Result } from '../../../../../protocols/rpc.ts'
import { formatSize } from '../../../../../protocols/units.ts'
import { describeDuration, taskName } from '../../../wording/status.ts'
import { linkToTask } from '../address.ts'
import { nowIso, whole } from '../format.ts'
import { type OfJob, useLive } from '../polling.ts'
import { Time } from '../widgets/events.tsx'
import { Name } from '../widgets/name.tsx'
import { Panel } from '../widgets/panel.tsx'
import { type Column, Table } from '../widgets/table.tsx'

type Row = Result<'job.checkpoints'>['tasks'][number]

const ROWS_SHOWN = 10

/** It is there only while tasks that take checkpoints are under way. */
export function Checkpoints({ job: { jobId }, everyMs }: OfJob): JSX.Element | null {
  const tasks = useLive('job.checkpoints', { jobId }, 2 * everyMs).data?.tasks
  if (!tasks?.length) return null
  const columns: Column<Row>[] = [
    {
      title: 'Task',
      kind: 'name',
      cell: (task) => (
        <a href={linkToTask(jobId, task)}>
          Task <Name text={taskName(task)} />
        </a>
      ),
    },
    { title: 'Saved', cell: savedOf },
    { title: 'Site', isOptional: true, cell: ({ checkpoint }) => checkpoint?.site },
    {
      title: 'Size',
      kind: 'number',
      isOptional: true,
      cell: ({ checkpoint }) => checkpoint && formatSize(checkpoint.sizeBytes),
    },
    { title: 'Slices so far', kind: 'number', cell: ({ attempts }) => whole(attempts) },
  ]
  const more = tasks.length > ROWS_SHOWN ? ` These are the first ${ROWS_SHOWN}: each task’s page shows its own.` : ''
  return (
    <Panel
      title="Checkpoints"
      note={`A task that is stopped goes on from its latest checkpoint, in a new slice.${more}`}
    >
      <Table rows={tasks.slice(0, ROWS_SHOWN)} columns={columns} keyOf={taskName} />
    </Panel>
  )
}

function savedOf({ checkpoint }: Row): JSX.Element {
  if (!checkpoint) return <span class="quiet">none yet</span>
  return (
    <>
      <Time at={checkpoint.savedAt} /> <span class="quiet">{describeDuration(checkpoint.savedAt, nowIso())} ago</span>
    </>
  )
}
