/** One job. */

import type { JSX } from 'preact'
import { describeJobState } from '../../../wording/status.ts'
import { linkTo, type Query } from '../address.ts'
import { many, shortTime } from '../format.ts'
import { remarksOnJobs } from '../job-form.ts'
import { EVERY_MS, type OfJob, useLive } from '../polling.ts'
import { Events, Time } from '../widgets/events.tsx'
import { Name } from '../widgets/name.tsx'
import { Awaited, Notice, Panel } from '../widgets/panel.tsx'
import { Badge } from '../widgets/states.tsx'
import { Checkpoints } from './checkpoints.tsx'
import { JobActions } from './job-actions.tsx'
import { JobFigures } from './job-figures.tsx'
import { JobSites } from './job-sites.tsx'
import { Outputs } from './outputs.tsx'
import { Steps } from './steps.tsx'
import { Submitted } from './submitted.tsx'
import { Tasks } from './tasks.tsx'
import { Timeline } from './timeline.tsx'
import { JobTransfers } from './transfers.tsx'

const TABS = [{ label: 'Overview' }, { name: 'outputs', label: 'Outputs' }, { name: 'submitted', label: 'Submitted' }]

interface Props {
  jobId: string
  tab: string | undefined
  viewer: { user: string; readOnly: boolean }
  query: Query
}

export function Job({ jobId, tab, viewer, query }: Props): JSX.Element {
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
            <Name text={job.name} /> <Badge state={job.state} label={describeJobState(job)} />
          </h1>
          <p class="quiet">
            <a href={linkTo(['jobs'])}>Jobs</a> / <span class="id">{jobId}</span> · submitted by {job.user},{' '}
            <Time at={job.submittedAt} />
          </p>
        </div>
        <div class="actions">
          {!viewer.readOnly && <JobActions job={job} />}
          {!viewer.readOnly && job.user === viewer.user && (
            <a class="button" href={linkTo(['submit'], { from: jobId })}>
              Run again with changes
            </a>
          )}
        </div>
      </header>
      <nav class="tabs" aria-label="This job">
        {TABS.map(({ name, label }) => (
          <a
            key={label}
            href={linkTo(['jobs', jobId, ...(name ? [name] : [])])}
            aria-current={name === tab ? 'page' : undefined}
          >
            {label}
          </a>
        ))}
      </nav>
      {tab === 'outputs' ? (
        <Outputs {...ofJob} query={query} />
      ) : tab === 'submitted' ? (
        <Submitted jobId={jobId} query={query} />
      ) : (
        <Overview {...ofJob} query={query} />
      )}
    </>
  )
}

function Overview({ query, ...ofJob }: OfJob & { query: Query }): JSX.Element {
  const { job } = ofJob
  return (
    <>
      {remarksOnJobs.get(job.jobId)?.map((remark) => (
        <Notice key={remark} tone="warning" label="Note" text={remark} />
      ))}
      {job.warning && <Notice tone="warning" label="Warning" text={job.warning} />}
      {job.reason && <Notice tone={job.counts.failed > 0 ? 'bad' : 'plain'} label="Reason" text={job.reason} />}
      <JobFigures job={job} />
      {job.stepCount > 0 && <Steps {...ofJob} />}
      <Timeline {...ofJob} />
      <JobTransfers {...ofJob} />
      <Checkpoints {...ofJob} />
      {job.taskCount > 1 && job.sites.length > 0 && <JobSites job={job} />}
      <Tasks {...ofJob} query={query} />
      <History {...ofJob} />
    </>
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
