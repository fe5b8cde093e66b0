/** A job's tasks, counted by the site that holds or ended them. */
import type { JSX } from 'preact'
import type { JobStatus } from '../../../../../protocols/rpc.ts'
import { describeRate, hasEnded } from '../../../wording/status.ts'
import { whole } from '../format.ts'
import { Panel } from '../widgets/panel.tsx'
import { type Column, Table } from '../widgets/table.tsx'

const COLUMNS: Column<JobStatus['sites'][number]>[] = [
  { title: 'Site', kind: 'name', cell: (site) => site.name },
  { title: 'Queued', kind: 'number', cell: (site) => whole(site.queued) },
  { title: 'Running', kind: 'number', cell: (site) => whole(site.running) },
  { title: 'Succeeded', kind: 'number', cell: (site) => whole(site.succeeded) },
  { title: 'Failed', kind: 'number', cell: (site) => whole(site.failed) },
  { title: 'Objective', kind: 'number', isOptional: true, cell: ({ objective }) => objective && whole(objective) },
  {
    title: 'Rate',
    kind: 'number',
    isOptional: true,
    cell: ({ tasksPerSecond }) => (tasksPerSecond ? describeRate(tasksPerSecond) : null),
  },
]

export function JobSites({ job }: { job: JobStatus }): JSX.Element {
  // An objective is a plan, and the last one need not be what happened.
  const sites = hasEnded(job) ? job.sites.map((site) => ({ ...site, objective: null })) : job.sites
  // The timeline always draws instances apart. These counts are the scheduler's, which does so only for some jobs.
  const hidesInstances = job.costUsd > 0 && !sites.some(({ name }) => name.endsWith('(rented)'))
  const notes = [
    sites.some(({ objective }) => objective) &&
      'Objective: how many of the tasks a site should run in all, so that the sites finish together.',
    sites.some(({ tasksPerSecond }) => tasksPerSecond) && 'Rate: its successes since the job’s first task started.',
    hidesInstances && 'Rented instances count as part of this site.',
  ]
  return (
    <Panel title="Sites" note={notes.filter(Boolean).join(' ')}>
      <Table rows={sites} columns={COLUMNS} keyOf={(site) => site.name} />
    </Panel>
  )
}
