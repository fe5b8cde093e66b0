/** One page of a job's tasks. The node sorts them, so the order is that of them all. */

import type { JSX } from 'preact'
import type { Params, TaskStatus } from '../../../../../protocols/rpc.ts'
import { formatDuration, formatSize } from '../../../../../protocols/units.ts'
import { describeTaskState, runTimeOf, STATES_DONE_FIRST, taskName } from '../../../wording/status.ts'
import { printable } from '../../../wording/text.ts'
import { linkHere, linkToTask, type Query } from '../address.ts'
import { sentence, shortened, whole } from '../format.ts'
import { type OfJob, useLive } from '../polling.ts'
import { Choices, cursorOf, Pager } from '../widgets/choices.tsx'
import { Name } from '../widgets/name.tsx'
import { Awaited, Empty, Panel, Prose } from '../widgets/panel.tsx'
import { Badge, stateNamed } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'

const PAGE_SIZE = 20
/** Of a sweep with more parameters, the first few get a column. */
const PARAMETER_COLUMNS = 12
const UNWRAPPED_LENGTH = 24
/** A parameter may be a whole document. */
const CHARACTERS_SHOWN = { ofValue: 80, ofAll: 240 }

export function parametersOf({ parameters }: TaskStatus): string | null {
  const { ofValue, ofAll } = CHARACTERS_SHOWN
  const pairs = Object.entries(parameters).map(([name, value]) => `${name}=${shortened(value, ofValue)}`)
  return printable(shortened(pairs.join(', '), ofAll)) || null
}

type Sort = NonNullable<Params<'job.tasks'>['sort']>

/** `sortKey` is a field of a task, or `parameter.` and a name. */
type TaskColumn = Column<TaskStatus> & { sortKey?: Sort['by'] | `parameter.${string}` }

function columnsFor(jobId: string, tasks: TaskStatus[]): TaskColumn[] {
  const names = [...new Set(tasks.flatMap(({ parameters }) => Object.keys(parameters)))].slice(0, PARAMETER_COLUMNS)
  return [
    {
      title: 'Task',
      kind: 'name',
      sortKey: 'index',
      cell: (task) => (
        <a href={linkToTask(jobId, task)}>
          <Name text={taskName(task)} />
        </a>
      ),
    },
    ...names.map((name): TaskColumn => {
      const textOf = ({ parameters }: TaskStatus): string =>
        Object.hasOwn(parameters, name) ? (parameters[name] ?? '') : ''
      const isLong = tasks.some((task) => textOf(task).length > UNWRAPPED_LENGTH)
      const cell = (task: TaskStatus): string => printable(shortened(textOf(task), CHARACTERS_SHOWN.ofValue))
      return { title: name, kind: isLong ? 'text' : undefined, sortKey: `parameter.${name}`, cell }
    }),
    { title: 'State', sortKey: 'state', cell: (task) => <Badge state={task.state} label={describeTaskState(task)} /> },
    { title: 'Site', sortKey: 'site', cell: (task) => task.site },
    { title: 'Attempts', kind: 'number', sortKey: 'attempts', cell: (task) => task.attempts || null },
    { title: 'Time', kind: 'number', sortKey: 'runSeconds', cell: runTimeOf },
    {
      title: 'CPU time',
      kind: 'number',
      sortKey: 'cpuSeconds',
      isOptional: true,
      cell: ({ cpuSeconds }) => (cpuSeconds === null ? null : formatDuration(cpuSeconds)),
    },
    {
      title: 'Peak memory',
      kind: 'number',
      sortKey: 'peakMemoryMiB',
      isOptional: true,
      cell: ({ peakMemoryMiB }) => (peakMemoryMiB === null ? null : formatSize(peakMemoryMiB * 2 ** 20)),
    },
    { title: 'Reason', kind: 'text', isOptional: true, cell: ({ reason }) => reason && <Prose text={reason} /> },
  ]
}

/** In the query, a minus before the key reverses the order. */
function sortIn({ sort }: Query): Sort | undefined {
  const [, minus, by, parameter] = /^(-?)(\w+)(?:\.(\w+))?$/.exec(sort ?? '') ?? []
  return by ? { by: by as Sort['by'], parameter, descending: minus === '-' } : undefined
}

function linkToOrder(sort: string): string {
  return linkHere({ sort: sort === 'index' ? undefined : sort, pages: undefined })
}

/** The column that the tasks are sorted by stays, even on a page where it is empty. */
function withSortLink({ sortKey, ...column }: TaskColumn, { sort = 'index' }: Query): Column<TaskStatus> {
  if (!sortKey) return column
  const sorted = sort === sortKey ? 'ascending' : sort === `-${sortKey}` ? 'descending' : undefined
  const heading = <a href={linkToOrder(sorted === 'ascending' ? `-${sortKey}` : sortKey)}>{column.title}</a>
  return { ...column, heading, sorted, isOptional: column.isOptional && !sorted }
}

function SortChoice({ columns, query: { sort = 'index' } }: { columns: TaskColumn[]; query: Query }): JSX.Element {
  const choose = (event: Event): void => {
    location.hash = linkToOrder((event.target as HTMLSelectElement).value)
  }
  const option = (value: string, text: string): JSX.Element => (
    <option key={value} value={value}>
      {text}
    </option>
  )
  return (
    <label class="choice sort">
      Sort by
      <select value={sort} onChange={choose}>
        {columns.flatMap(({ title, sortKey }) =>
          sortKey ? [option(sortKey, title), option(`-${sortKey}`, `${title}, descending`)] : [],
        )}
      </select>
    </label>
  )
}

export function Tasks({ job, everyMs, query }: OfJob & { query: Query }): JSX.Element {
  const { jobId, counts, taskCount, stepCount } = job
  const { step } = query
  const state = stateNamed(query.state)
  const sort = sortIn(query)
  const live = useLive('job.tasks', { jobId, step, state, sort, limit: PAGE_SIZE, cursor: cursorOf(query) }, everyMs)
  const columns = columnsFor(jobId, live.data?.tasks ?? [])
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
      <SortChoice columns={columns} query={query} />
      {stepCount === 0 && taskCount > PAGE_SIZE && <GoToTask jobId={jobId} />}
    </>
  )
  return (
    <div id="tasks">
      <Panel title="Tasks" tools={tools}>
        {!live.data ? (
          <Awaited live={live} />
        ) : live.data.tasks.length > 0 ? (
          <Table
            rows={live.data.tasks}
            columns={taskCount > 1 ? columns.map((column) => withSortLink(column, query)) : columns}
            keyOf={taskName}
          />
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
