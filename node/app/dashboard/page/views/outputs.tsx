/** The files of a job, or of one of its tasks. */
import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import type { JobStatus, Result } from '../../../../../protocols/rpc.ts'
import { formatSize } from '../../../../../protocols/units.ts'
import { endedTasks, hasEnded, taskName } from '../../../wording/status.ts'
import { printable } from '../../../wording/text.ts'
import { linkToTask, type Query } from '../address.ts'
import { many, whole } from '../format.ts'
import { EVERY_MS, type OfJob, useLive } from '../polling.ts'
import { cursorOf, Pager } from '../widgets/choices.tsx'
import { Awaited, Empty, Panel } from '../widgets/panel.tsx'
import { Badge } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'
import { DownloadButton } from './download-button.tsx'
import { type OutputFile, Preview, savedName } from './preview.tsx'

const PAGE_SIZE = 50

export function Outputs({ job, everyMs, query }: OfJob & { query: Query }): JSX.Element {
  const { jobId } = job
  const live = useLive('job.files', { jobId, limit: PAGE_SIZE, cursor: cursorOf(query) }, everyMs)
  const files = live.data?.files ?? []
  const tools = files.length > 0 && (
    <>
      <p class="quiet">{describeGaps(job)}</p>
      <DownloadButton path={`jobs/${jobId}/outputs.tar`} name={`${jobId}.tar`} look="primary">
        Download all
      </DownloadButton>
    </>
  )
  return (
    <Panel title="Outputs" tools={tools}>
      {!live.data ? (
        <Awaited live={live} />
      ) : files.length > 0 ? (
        <Files jobId={jobId} files={files} namesTasks={job.taskCount > 1} />
      ) : (
        <Empty>
          {hasEnded(job)
            ? 'No files came back. What a task printed is in its log.'
            : 'No files yet. Those of a task appear here when it ends.'}
        </Empty>
      )}
      {live.data && <Pager query={query} nextCursor={live.data.nextCursor} />}
    </Panel>
  )
}

/** Why the files may not be all that the user expects. */
function describeGaps(job: JobStatus): string {
  const { counts, taskCount } = job
  const gaps = [
    !hasEnded(job) && `${whole(endedTasks(job))} of ${many(taskCount, 'task')} ended so far`,
    counts.failed > 0 && `${many(counts.failed, 'task')} failed`,
    counts.cancelled > 0 && `${many(counts.cancelled, 'task')} cancelled`,
  ].filter(Boolean)
  return gaps.length > 0 ? `${gaps.join(', ')}: files may be missing or partial.` : ''
}

/** Nothing is shown for a task that has no files. Give it a new key when the task's state changes. */
export function TaskOutputs({
  jobId,
  task,
  query,
}: {
  jobId: string
  task: Result<'task.explain'>['task']
  query: Query
}): JSX.Element | null {
  const which = { jobId, step: task.step ?? undefined, round: task.round ?? undefined, index: task.index }
  const { data } = useLive('job.files', { ...which, limit: PAGE_SIZE, cursor: cursorOf(query) }, EVERY_MS.settled)
  if (!data?.files.length) return null
  return (
    <Panel title="Outputs">
      <Files jobId={jobId} files={data.files} namesTasks={false} />
      <Pager query={query} nextCursor={data.nextCursor} />
    </Panel>
  )
}

function Files({ jobId, files, namesTasks }: { jobId: string; files: OutputFile[]; namesTasks: boolean }): JSX.Element {
  const [shown, show] = useState<OutputFile>()
  const columns: Column<OutputFile>[] = [
    {
      title: 'File',
      kind: 'title',
      cell: (file) => (
        <button type="button" class="plain file-name" title={file.path} onClick={() => show(file)}>
          <bdi>{printable(file.path)}</bdi>
        </button>
      ),
    },
    {
      title: 'Task',
      isOptional: true,
      cell: (file) => namesTasks && <a href={linkToTask(jobId, file)}>{taskName(file)}</a>,
    },
    { title: 'State', isOptional: true, cell: ({ state }) => namesTasks && <Badge state={state} /> },
    { title: 'Size', kind: 'number', cell: ({ sizeBytes }) => formatSize(sizeBytes) },
    {
      title: 'Download',
      kind: 'controls',
      heading: '',
      cell: (file) => (
        <DownloadButton
          path={`blobs/${file.sha256}`}
          name={savedName(file)}
          look="plain"
          label={`Download ${file.path}`}
        >
          Download
        </DownloadButton>
      ),
    },
  ]
  return (
    <>
      <Table rows={files} columns={columns} keyOf={({ path }) => path} />
      {shown && <Preview key={shown.path} file={shown} onClose={() => show(undefined)} />}
    </>
  )
}
