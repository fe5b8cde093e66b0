/** A workflow's steps. */

import type { JSX } from 'preact'
import type { StepStatus } from '../../../../../protocols/rpc/tasks.ts'
import { firstFew } from '../../../../../protocols/units.ts'
import { linkHere } from '../address.ts'
import { many } from '../format.ts'
import { type OfJob, useLive } from '../polling.ts'
import { Name } from '../widgets/name.tsx'
import { Awaited, Panel, Prose } from '../widgets/panel.tsx'
import { Badge, Progress } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'

const STEPS_SHOWN = 30
const NEEDS_NAMED = 4
/** Of more steps than are shown, these come first. */
const URGENCY = ['failed', 'running', 'queued', 'pending', 'cancelled', 'succeeded']

const COLUMNS: Column<StepStatus>[] = [
  { title: 'Step', kind: 'name', cell: ({ name }) => <StepLink name={name} /> },
  { title: 'State', cell: ({ state }) => <Badge state={state} /> },
  { title: 'Succeeded', kind: 'bar', cell: (step) => <Progress {...step} /> },
  { title: 'Round', isOptional: true, cell: ({ round, rounds }) => rounds && `${round} of ${rounds}` },
  { title: 'Needs', kind: 'text', isOptional: true, cell: ({ needs }) => firstFew(needs, NEEDS_NAMED) || null },
  { title: 'Reason', kind: 'text', isOptional: true, cell: ({ reason }) => reason && <Prose text={reason} /> },
]

export function Steps({ job: { jobId }, everyMs }: OfJob): JSX.Element {
  const live = useLive('job.steps', { jobId }, everyMs)
  const steps = live.data?.steps ?? []
  const urgent = steps.toSorted((a, b) => URGENCY.indexOf(a.state) - URGENCY.indexOf(b.state))
  const shown = new Set(urgent.slice(0, STEPS_SHOWN))
  const remark =
    shown.size < steps.length &&
    `${shown.size} of ${many(steps.length, 'step')}, chosen from the failed and running first`
  return (
    <Panel title="Steps" tools={<p class="quiet">{remark}</p>}>
      {live.data ? (
        <Table rows={steps.filter((step) => shown.has(step))} columns={COLUMNS} keyOf={(step) => step.name} />
      ) : (
        <Awaited live={live} />
      )}
    </Panel>
  )
}

/** It narrows the list of tasks, further down. */
function StepLink({ name }: { name: string }): JSX.Element {
  const showTasks = (): void => document.getElementById('tasks')?.scrollIntoView()
  return (
    <a href={linkHere({ step: name, state: undefined, pages: undefined })} onClick={showTasks}>
      <Name text={name} />
    </a>
  )
}
