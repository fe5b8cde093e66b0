/** One job. */

import type { JSX } from 'preact'
import type { JobStatus } from '../../../../../protocols/rpc.ts'
import { describeJobState, describeRate } from '../../../wording/status.ts'
import { printable } from '../../../wording/text.ts'
import { linkTo, type Query } from '../address.ts'
import { many, shortTime, whole } from '../format.ts'
import { EVERY_MS, type OfJob, useLive } from '../polling.ts'
import { Events, Time } from '../widgets/events.tsx'
import { Awaited, Notice, Panel } from '../widgets/panel.tsx'
import { Badge } from '../widgets/states.tsx'
import { type Column, Table } from '../widgets/table.tsx'
import { JobActions } from './job-actions.tsx'
import { JobFigures } from './job-figures.tsx'
import { Steps } from './steps.tsx'
import { Tasks } from './tasks.tsx'
import { Timeline } from './timeline.tsx'

const SITE_COLUMNS: Column<JobStatus['sites'][number]>[] = [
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

export function Job({ jobId, query }: { jobId: string; query: Query }): JSX.Element {
  const live = useLive('job.get', { jobId })
  const job = live.data
  if (!job) return <Awaited live={live} />
  // Reports of stopped attempts can still come just after the end.
  const isSettled = job.endedAt !== null && Date.now() - Date.parse(job.endedAt) > EVERY_MS.settled
  const ofJob = { job, everyMs: isSettled ? EVERY_MS.settled : EVERY_MS.moving }
  return (
    <>
      <header class="heading">
        <div>
          <h1>
            <bdi>{printable(job.name)}</bdi> <Badge state={job.state} label={describeJobState(job)} />
          </h1>
          <p class="quiet">
            <a href={linkTo(['jobs'])}>Jobs</a> / <span class="id">{jobId}</span> · submitted by {job.user},{' '}
            <Time at={job.submittedAt} />
          </p>
        </div>
        <JobActions job={job} />
      </header>
      {job.warning && <Notice tone="warning" label="Warning" text={job.warning} />}
      {job.reason && <Notice tone={job.counts.failed > 0 ? 'bad' : 'plain'} label="Reason" text={job.reason} />}
      <JobFigures job={job} />
      {job.stepCount > 0 && <Steps {...ofJob} />}
      <Timeline {...ofJob} />
      {job.taskCount > 1 && job.sites.length > 0 && <Sites job={job} />}
      <Tasks {...ofJob} query={query} />
      <History {...ofJob} />
    </>
  )
}

/** The timeline always draws instances apart. These counts are the scheduler's, which does so only for some jobs. */
function Sites({ job: { sites, costUsd } }: { job: JobStatus }): JSX.Element {
  const hidesInstances = costUsd > 0 && !sites.some(({ name }) => name.endsWith('(rented)'))
  return (
    <Panel title="Sites" tools={hidesInstances && <p class="quiet">Rented instances count as part of this site.</p>}>
      <Table rows={sites} columns={SITE_COLUMNS} keyOf={(site) => site.name} />
    </Panel>
  )
}

function History({ job: { jobId }, everyMs }: OfJob): JSX.Element {
  const live = useLive('job.explain', { jobId }, 2 * everyMs)
  const { events, expectedStartAt, omittedEvents = 0 } = live.data ?? {}
  const remarks = [
    expectedStartAt && `The next task should start at ${shortTime(expectedStartAt)}.`,
    omittedEvents > 0 && `${many(omittedEvents, 'event')} from the middle are left out.`,
  ]
  return (
    <Panel title="History" tools={<p class="quiet">{remarks.filter(Boolean).join(' ')}</p>}>
      {events ? <Events events={events} /> : <Awaited live={live} />}
    </Panel>
  )
}
