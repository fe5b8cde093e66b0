/**
 * All that a user can do with jobs, over any protocol. Each operation checks its caller's rights, and each change goes
 * into the audit log. A front end only authenticates the caller, parses the request and encodes the answer.
 */

import type { JobId } from '../../../protocols/ids.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import type { CheckedParams } from '../../../protocols/rpc.ts'
import { withDefaults } from '../../../src/model/jobs/defaults.ts'
import type { Source } from '../../remote-data/source-client.ts'
import type { Storage } from '../../site/storage.ts'
import {
  type AccessComponents,
  assertHasInputs,
  assertMayChange,
  assertMayRun,
  assertOwns,
  type Call,
  joblessTesTask,
  type Operation,
  onCurrentRecords,
} from './access.ts'
import type { Audited } from './audit.ts'
import { type CancelComponents, cancel, deleteJob, retry, update } from './changes.ts'
import { type FormComponents, fillForm, readIntoForm, submitForm } from './form.ts'
import type { OfJob } from './lookup.ts'
import { checkpoints } from './queries/checkpoints.ts'
import { explain, list, statusOf, wait } from './queries/job-status.ts'
import { outputArchive } from './queries/output-archive.ts'
import { files, preview } from './queries/output-files.ts'
import { steps } from './queries/steps.ts'
import { submitted } from './queries/submitted.ts'
import { type LogComponents, readLog } from './queries/task-logs.ts'
import { explainTask, markFetched, outputs, tasks } from './queries/tasks.ts'
import { timeline } from './queries/timeline.ts'
import { usage } from './queries/usage.ts'
import { deadlineMsOf } from './submission/deadline-and-budget.ts'
import { jobLimit } from './submission/job-limit.ts'
import { assertPlaceable } from './submission/site-names.ts'
import { type SourceComponents, SourceFetches } from './submission/source-fetches.ts'
import { plan, Submissions, type SubmitComponents } from './submission/submit.ts'

type Components = AccessComponents &
  CancelComponents &
  FormComponents &
  LogComponents &
  SourceComponents &
  SubmitComponents & { storage: Pick<Storage, 'deleteTesTasks'> }
type OnJob<Request, Answer> = (site: Components, request: Request, call: Call) => Answer | Promise<Answer>

export type JobService = ReturnType<typeof createJobService>

export function createJobService(site: Components, audited: Audited) {
  const admitJob = jobLimit(site)
  const sources = new SourceFetches(site)
  const submissions = new Submissions(site, admitJob, sources)

  /** Open to the job's user, even with a read-only token, and to the site's owner. */
  function query<Request extends OfJob, Answer>(act: OnJob<Request, Answer>): Operation<Request, Answer> {
    return (request, call) => {
      assertOwns(site, call.caller.user, request.jobId)
      return act(site, request, call)
    }
  }

  /** As `query`, but closed to a read-only token, and recorded in the audit log as `action`. */
  function change<Request extends OfJob, Answer>(action: string, act: OnJob<Request, Answer>) {
    return audited(action, (request: Request, call) => {
      assertMayChange(call.caller)
      return query(act)(request, call)
    })
  }

  /** As `change`, for an operation that goes by the job's stored state. */
  function decision<Request extends OfJob, Answer>(action: string, act: OnJob<Request, Answer>) {
    return onCurrentRecords(site.driver, change(action, act))
  }

  const deleteEndedJob = decision('job.delete', deleteJob)
  const deleteTesTask = audited('job.delete', async ({ jobId }: OfJob, { caller }: Call) => {
    assertMayChange(caller)
    site.storage.deleteTesTasks([jobId])
    await site.storage.removals.emptied
    return { jobId, unconfirmed: [] }
  })

  const intake = {
    check(spec: JobSpec, { caller }: Call) {
      assertMayRun(site, caller.user, spec)
      assertHasInputs(site, caller.user, spec)
      assertPlaceable(site, withDefaults(spec, site.config.defaults).spec)
      if (spec.deadline) deadlineMsOf(spec.deadline, site.clock.nowMs(), 'spec.deadline')
    },
    submit(request: CheckedParams<'job.submit'> & { id?: JobId }, call: Call) {
      const { caller } = call
      assertMayChange(caller)
      assertMayRun(site, caller.user, request.spec.spec)
      assertHasInputs(site, caller.user, request.spec.spec)
      return submissions.submit(request, call)
    },
  }

  return {
    missingInputs({ sha256s }: CheckedParams<'blob.missing'>, { caller }: Call) {
      assertMayChange(caller)
      return { missing: submissions.missingInputs(sha256s, caller.user) }
    },
    fetchInput(request: CheckedParams<'blob.fetch'>, call: Call) {
      assertMayChange(call.caller)
      return sources.fetch(request, call)
    },
    /** For a front end that has checked the address by its own rules. */
    download: (source: Source, call: Call) => sources.download(source, call),
    /** For a job whose files are still to come. It refuses what `submit` would, and gives the id to submit it under. */
    reserve(spec: JobSpec, { caller }: Call) {
      assertMayChange(caller)
      assertMayRun(site, caller.user, spec)
      return submissions.reserve(spec, caller.user)
    },
    submit: intake.submit,
    submitForm(request: CheckedParams<'form.submit'>, call: Call) {
      assertMayChange(call.caller)
      return submitForm(site, intake, request, call)
    },
    fillForm: query(fillForm),
    readIntoForm: (request: CheckedParams<'form.read'>, call: Call) => readIntoForm(site, request, call),
    plan({ spec: { spec } }: CheckedParams<'job.plan'>, call: Call) {
      assertMayRun(site, call.caller.user, spec)
      return plan(site, spec, call)
    },

    // A cancel is right whatever the job's state, so a batch of them can share one commit.
    cancel: change('job.cancel', cancel),
    retry: decision('job.retry', (site, job: CheckedParams<'job.retry'>, call) => retry(site, job, call, admitJob)),
    update: decision('job.update', update),
    delete(request: OfJob, call: Call) {
      const task = joblessTesTask(site, call.caller.user, request.jobId)
      return task && task.state !== 'INITIALIZING' ? deleteTesTask(request, call) : deleteEndedJob(request, call)
    },

    list: (request: CheckedParams<'job.list'>, { caller }: Call) => list(site, request, caller.user),
    status: query(statusOf),
    wait: query(wait),
    explain: query(explain),
    steps: query(steps),
    usage: query(usage),
    checkpoints: query(checkpoints),
    timeline: query(timeline),
    tasks: query(tasks),
    explainTask: query(explainTask),
    readLog: query(readLog),
    submitted: query(submitted),
    outputs: query(outputs),
    files: query(files),
    archive: query(outputArchive),
    preview: (request: CheckedParams<'blob.preview'>, call: Call) => preview(site, request, call),
    // It is the last step of fetching results, which a read-only token may do.
    markFetched: query(markFetched),
  }
}
