/** One task: why it is where it is, and its logs. */
import type { JSX } from 'preact'
import type { Result } from '../../../../../protocols/rpc.ts'
import { formatDuration } from '../../../../../protocols/units.ts'
import { describeTaskState, runTimeOf, taskName } from '../../../wording/status.ts'
import { printable } from '../../../wording/text.ts'
import { linkHere, linkTo, type Query } from '../address.ts'
import { many } from '../format.ts'
import { EVERY_MS, useLive } from '../polling.ts'
import { Choices } from '../widgets/choices.tsx'
import { Events, Time } from '../widgets/events.tsx'
import { Awaited, Figure, Notice, Panel, Prose } from '../widgets/panel.tsx'
import { Badge } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'
import { Log } from './log.tsx'
import { parametersOf } from './tasks.tsx'

type Explanation = Result<'task.explain'>
type Attempt = Explanation['results'][number]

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
        <bdi>{printable(job?.name ?? jobId)}</bdi>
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
  const log = query.log === 'stderr' ? 'stderr' : undefined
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
        choices={[{ label: 'stdout' }, { value: 'stderr', label: 'stderr' }]}
      />
    </>
  )
  return (
    <>
      <header class="heading">
        <div>
          <h1>
            Task {taskName(task)} <Badge state={task.state} label={describeTaskState(task)} />
          </h1>
          {trail}
        </div>
      </header>
      {task.reason && <Notice tone={task.state === 'failed' ? 'bad' : 'plain'} label="Reason" text={task.reason} />}
      <TaskFigures {...live.data} />
      <Panel title="Log" tools={logTools}>
        <Log key={JSON.stringify([which, log, attempt])} which={{ ...which, log, attempt }} state={task.state} />
      </Panel>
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

function TaskFigures({ task, moves, expectedStartAt }: Explanation): JSX.Element {
  const { site, attempts, exitCode, startedAt } = task
  const start = expectedStartAt ?? startedAt
  const none = <span class="quiet">–</span>
  return (
    <div class="figures">
      <Figure label="Site" value={site ?? none} unit={moves > 0 ? `after ${many(moves, 'move')}` : undefined} />
      <Figure label={expectedStartAt ? 'Expected start' : 'Started'} value={start ? <Time at={start} /> : none} />
      <Figure label="Time" value={runTimeOf(task) ?? none} unit={attempts > 1 ? `in attempt ${attempts}` : undefined} />
      <Figure label="Exit code" value={exitCode ?? none} />
    </div>
  )
}

function badgeOf({ result }: Attempt): JSX.Element {
  if (result === 'fault') return <Badge state="failed" label="site fault" />
  return <Badge state={result === 'released' ? 'cancelled' : result} label={result} />
}
