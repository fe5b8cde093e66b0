/** One page of a job's tasks. */

import type { JSX } from 'preact'
import type { TaskStatus } from '../../../../../protocols/rpc.ts'
import { describeTaskState, runTimeOf, STATES_DONE_FIRST, taskName } from '../../../wording/status.ts'
import { printable } from '../../../wording/text.ts'
import { linkHere, linkToTask, type Query } from '../address.ts'
import { sentence, shortened, whole } from '../format.ts'
import { type OfJob, useLive } from '../polling.ts'
import { Choices, cursorOf, Pager } from '../widgets/choices.tsx'
import { Awaited, Empty, Panel, Prose } from '../widgets/panel.tsx'
import { Badge, stateNamed } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'

const PAGE_SIZE = 20
/** A parameter may be a whole document. */
const CHARACTERS_SHOWN = { ofValue: 80, ofAll: 240 }

export function parametersOf({ parameters }: TaskStatus): string | null {
  const { ofValue, ofAll } = CHARACTERS_SHOWN
  const pairs = Object.entries(parameters).map(([name, value]) => `${name}=${shortened(value, ofValue)}`)
  return printable(shortened(pairs.join(', '), ofAll)) || null
}

export function Tasks({ job, everyMs, query }: OfJob & { query: Query }): JSX.Element {
  const { jobId, counts, taskCount, stepCount } = job
  const { step } = query
  const state = stateNamed(query.state)
  const live = useLive('job.tasks', { jobId, step, state, limit: PAGE_SIZE, cursor: cursorOf(query) }, everyMs)
  const columns: Column<TaskStatus>[] = [
    { title: 'Task', kind: 'name', cell: (task) => <a href={linkToTask(jobId, task)}>{taskName(task)}</a> },
    { title: 'State', cell: (task) => <Badge state={task.state} label={describeTaskState(task)} /> },
    { title: 'Site', cell: (task) => task.site },
    { title: 'Attempts', kind: 'number', cell: (task) => task.attempts || null },
    { title: 'Time', kind: 'number', cell: runTimeOf },
    { title: 'Parameters', kind: 'text', isOptional: true, cell: parametersOf },
    { title: 'Reason', kind: 'text', cell: ({ reason }) => reason && <Prose text={reason} /> },
  ]
  const choices = STATES_DONE_FIRST.filter((value) => counts[value] > 0 || value === state).map((value) => {
    return { value, label: sentence(value), count: step ? undefined : whole(counts[value]) }
  })
  const tools = taskCount > 1 && (
    <>
      {step && (
        <p>
          of {printable(step)} · <a href={linkHere({ step: undefined, pages: undefined })}>Show all steps</a>
        </p>
      )}
      <Choices label="Tasks by state" name="state" chosen={state} choices={[{ label: 'All' }, ...choices]} />
      {stepCount === 0 && taskCount > PAGE_SIZE && <GoToTask jobId={jobId} />}
    </>
  )
  return (
    <div id="tasks">
      <Panel title="Tasks" tools={tools}>
        {!live.data ? (
          <Awaited live={live} />
        ) : live.data.tasks.length > 0 ? (
          <Table rows={live.data.tasks} columns={columns} keyOf={taskName} />
        ) : (
          <Empty>No {state} tasks.</Empty>
        )}
        {live.data && <Pager query={query} nextCursor={live.data.nextCursor} />}
      </Panel>
    </div>
  )
}

function GoToTask({ jobId }: { jobId: string }): JSX.Element {
  const go = (event: Event): void => {
    event.preventDefault()
    const index = Number(new FormData(event.target as HTMLFormElement).get('index'))
    location.hash = linkToTask(jobId, { step: null, round: null, index })
  }
  return (
    <form onSubmit={go}>
      <input
        name="index"
        aria-label="Go to task"
        placeholder="Go to task"
        inputMode="numeric"
        pattern="\d+"
        size={9}
        required
      />
    </form>
  )
}
