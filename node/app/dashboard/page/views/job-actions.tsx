/** Retry a job, change what its waiting tasks ask for, or cancel it. */
import type { JSX } from 'preact'
import type { JobStatus, Params } from '../../../../../protocols/rpc.ts'
import { endedTasks, hasEnded } from '../../../wording/status.ts'
import { many } from '../format.ts'
import { useSession } from '../session.ts'
import { Action, entered, Field } from '../widgets/action.tsx'

export function JobActions({ job }: { job: JobStatus }): JSX.Element {
  const session = useSession()
  const { jobId, state, reason, counts, taskCount } = job
  // A job that is cancelled for a reason was stopped by a job before it, and not by its user.
  const canRetry = state === 'cancelled' ? reason !== null && counts.failed === 0 : counts.failed > 0
  const isHeldUp = counts.pending > 0 && reason !== null
  const retry = (form: FormData): Promise<unknown> => session.change('job.retry', { jobId, ...changesIn(form) })
  return (
    <div class="actions">
      {canRetry && (
        <Action name="Retry" question="Run the failed tasks again?" no="Not now" yes="Retry tasks" act={retry}>
          <p>
            {many(counts.failed + counts.cancelled, 'task')} will run again. Results and logs so far are kept.
            {counts.pending > 0 && ' A change also goes to the tasks that are pending.'}
          </p>
          <RequestFields />
        </Action>
      )}
      {isHeldUp && !canRetry && (
        <Action name="Change request" question="Ask for something else?" no="Not now" yes="Change" act={retry}>
          <p>The change goes to {many(counts.pending, 'pending task')}.</p>
          <RequestFields />
        </Action>
      )}
      {!hasEnded(job) && (
        <Action
          name="Cancel"
          question="Cancel this job?"
          no="Keep it"
          yes="Cancel job"
          isFinal
          act={() => session.change('job.cancel', { jobId })}
        >
          <p>
            {many(taskCount - endedTasks(job), 'unfinished task')} will be stopped, and the job cannot be retried.
            Results so far are kept.
          </p>
        </Action>
      )}
    </div>
  )
}

function RequestFields(): JSX.Element {
  return (
    <>
      <p class="quiet">What you leave empty stays as it is.</p>
      <div class="field-pairs">
        <Field label="Time limit" name="time" hint="such as 2h30m" />
        <Field label="Memory" name="memory" hint="such as 8G" />
        <Field label="CPUs" name="cpus" hint="such as 4" />
        <Field label="GPUs" name="gpus" hint="such as 1" />
        <Field label="Disk" name="disk" hint="such as 50G" />
        <Field label="Sites" name="sites" hint="any, or lab, hpc" />
      </div>
    </>
  )
}

/** The node checks the values, and says what is wrong with them. */
function changesIn(form: FormData): Pick<Params<'job.retry'>, 'resources' | 'placement'> {
  const [time, memory, disk, sites] = ['time', 'memory', 'disk', 'sites'].map((name) => entered(form, name))
  const [cpus, gpus] = ['cpus', 'gpus']
    .map((name) => entered(form, name))
    .map((text) => (text ? Number(text) : undefined))
  const resources = { time, memory, disk, cpus, gpus }
  return {
    resources: Object.values(resources).some((value) => value !== undefined) ? resources : undefined,
    placement: sites ? { sites: sites === 'any' ? sites : (sites.match(/[^\s,]+/g) ?? []) } : undefined,
  }
}
