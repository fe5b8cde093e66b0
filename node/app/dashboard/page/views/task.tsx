/** One task: why it is where it is, and its logs. */
import type { JSX } from 'preact'
import type { LogName } from '../../../../../protocols/files.ts'
import type { Result } from '../../../../../protocols/rpc.ts'
import { formatDuration, formatSize } from '../../../../../protocols/units.ts'
import { describeTaskState, taskName } from '../../../wording/status.ts'
import { linkHere, linkTo, type Query } from '../address.ts'
import { EVERY_MS, useLive } from '../polling.ts'
import { Choices } from '../widgets/choices.tsx'
import { Events, Time } from '../widgets/events.tsx'
import { Name } from '../widgets/name.tsx'
import { Awaited, Notice, Panel, Prose } from '../widgets/panel.tsx'
import { Badge } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'
import { Log } from './log.tsx'
import { TaskOutputs } from './outputs.tsx'
import { TaskFigures } from './task-figures.tsx'
import { parametersOf } from './tasks.tsx'
import { JobTransfers } from './transfers.tsx'

type Explanation = Result<'task.explain'>
type Attempt = Explanation['results'][number]

const LOGS: LogName[] = ['stdout', 'stderr']

const COLUMNS: Column<Attempt>[] = [
  {
    title: 'Attempt',
    kind: 'name',
    cell: ({ attempt }) => <a href={linkHere({ attempt: `${attempt}` })}>Attempt {attempt}</a>,
  },
  { title: 'Result', cell: badgeOf },
  { title: 'Site', cell: ({ site }) => site },
  { title: 'Started', cell: ({ startedAt }) => startedAt && <Time at={startedAt} /> },
  {
    title: 'Time',
    kind: 'number',
    cell: ({ ranSeconds }) => (ranSeconds === null ? null : formatDuration(ranSeconds)),
  },
  { title: 'Reason', kind: 'text', cell: ({ reason }) => reason && <Prose text={reason} /> },
]

export function Task({ jobId, index, query }: { jobId: string; index: number; query: Query }): JSX.Element {
  const which = { jobId, index, step: query.step, round: Number(query.round) || undefined }
  const job = useLive('job.get', { jobId }, EVERY_MS.settled).data
  const live = useLive('task.explain', which)
  const parameters = live.data && parametersOf(live.data.task)
  const trail = (
    <p class="quiet">
      <a href={linkTo(['jobs'])}>Jobs</a> /{' '}
      <a href={linkTo(['jobs', jobId])}>
        <Name text={job?.name ?? jobId} />
      </a>
      {parameters && ` · ${parameters}`}
    </p>
  )
  if (!live.data) {
    return (
      <>
        {trail}
        <Awaited live={live} />
      </>
    )
  }

  const { task, results, events } = live.data
  const attempt = Number(query.attempt) || undefined
  const latest = task.state === 'running' ? undefined : results.at(-1)
  const ended = attempt ? results.findLast((result) => result.attempt === attempt) : latest
  const log = LOGS.find((name) => name === query.log) ?? tellingLog(ended)
  const logTools = (
    <>
      {attempt && (
        <p>
          of attempt {attempt} · <a href={linkHere({ attempt: undefined })}>Show the latest</a>
        </p>
      )}
      <Choices
        label="Log"
        name="log"
        chosen={log}
        choices={LOGS.map((value) => ({ value, label: value, count: ended && formatSize(ended.logBytes[value]) }))}
      />
    </>
  )
  return (
    <>
      <header class="heading">
        <div>
          <h1>
            Task <Name text={taskName(task)} /> <Badge state={task.state} label={describeTaskState(task)} />
          </h1>
          {trail}
        </div>
      </header>
      {task.reason && <Notice tone={task.state === 'failed' ? 'bad' : 'plain'} label="Reason" text={task.reason} />}
      <TaskFigures jobId={jobId} {...live.data} />
      {job && task.site && !task.endedAt && <JobTransfers job={job} everyMs={EVERY_MS.moving} site={task.site} />}
      <Panel title="Log" tools={logTools}>
        <Log key={JSON.stringify([which, log, attempt])} which={{ ...which, log, attempt }} state={task.state} />
      </Panel>
      <TaskOutputs key={task.state} jobId={jobId} task={task} query={query} />
      {results.length > 0 && (
        <Panel title="Ended attempts">
          <Table rows={results} columns={COLUMNS} keyOf={({ attempt, startedAt }) => `${attempt} ${startedAt}`} />
        </Panel>
      )}
      {events.length > 0 && (
        <Panel title="History">
          <Events events={events} />
        </Panel>
      )}
    </>
  )
}

/** The log that says more about an attempt that has ended: a failure's cause is mostly in stderr. */
function tellingLog(ended: Attempt | undefined): LogName {
  if (!ended || ended.logBytes.stderr === 0) return 'stdout'
  return ended.result === 'failed' || ended.logBytes.stdout === 0 ? 'stderr' : 'stdout'
}

function badgeOf({ result, stopped }: Attempt): JSX.Element {
  if (stopped) return <Badge state="cancelled" label={stopped === 'slice' ? 'slice ended' : 'moved'} />
  if (result === 'fault') return <Badge state="failed" label="site fault" />
  return <Badge state={result === 'released' ? 'cancelled' : result} label={result} />
}
