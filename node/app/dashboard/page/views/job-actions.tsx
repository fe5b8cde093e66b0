/** Cancel and retry, each behind a question. */
import type { ComponentChildren, JSX } from 'preact'
import { useId, useRef, useState } from 'preact/hooks'
import type { JobStatus } from '../../../../../protocols/rpc.ts'
import { RpcError } from '../../../../../protocols/rpc-errors.ts'
import { endedTasks, hasEnded } from '../../../wording/status.ts'
import { many } from '../format.ts'
import { useSession } from '../session.ts'
import { Notice } from '../widgets/panel.tsx'

export function JobActions({ job }: { job: JobStatus }): JSX.Element {
  const session = useSession()
  const { jobId, state, reason, counts, taskCount } = job
  // A job that is cancelled for a reason was stopped by a job before it, and not by its user.
  const canRetry = state === 'cancelled' ? reason !== null && counts.failed === 0 : counts.failed > 0
  const retry = (form: FormData): Promise<void> => {
    const [time, memory] = ['time', 'memory'].map((name) => String(form.get(name)).trim() || undefined)
    return session.change('job.retry', { jobId, resources: time || memory ? { time, memory } : undefined })
  }
  return (
    <div class="actions">
      {canRetry && (
        <Action name="Retry" question="Run the failed tasks again?" no="Not now" yes="Retry tasks" act={retry}>
          <p>{many(counts.failed + counts.cancelled, 'task')} will run again. Results and logs so far are kept.</p>
          <label class="field">
            Time limit <input name="time" placeholder="As before, or such as 2h30m" autocomplete="off" />
          </label>
          <label class="field">
            Memory <input name="memory" placeholder="As before, or such as 8G" autocomplete="off" />
          </label>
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

interface ActionProps {
  name: string
  question: string
  no: string
  yes: string
  isFinal?: boolean
  act(form: FormData): Promise<void>
  children: ComponentChildren
}

function Action({ name, question, no, yes, isFinal, act, children }: ActionProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null)
  const id = useId()
  const [{ isBusy, failure }, setOutcome] = useState<{ isBusy?: boolean; failure?: string }>({})
  const open = (): void => {
    setOutcome({})
    dialog.current?.showModal()
  }
  const submit = async (event: Event): Promise<void> => {
    event.preventDefault()
    if (isBusy) return
    setOutcome({ isBusy: true })
    try {
      await act(new FormData(event.target as HTMLFormElement))
      dialog.current?.close()
    } catch (error) {
      const silence = 'The node did not answer. The job’s state will show whether it heard.'
      setOutcome({ failure: error instanceof RpcError ? error.message : silence })
    }
  }
  return (
    <>
      <button type="button" onClick={open}>
        {name}…
      </button>
      <dialog ref={dialog} aria-labelledby={id}>
        <form onSubmit={submit}>
          <h2 id={id}>{question}</h2>
          {children}
          {failure && <Notice tone="bad" text={failure} />}
          <div class="actions">
            <button type="button" onClick={() => dialog.current?.close()}>
              {no}
            </button>
            <button type="submit" class={isFinal ? 'danger' : 'primary'} aria-disabled={isBusy}>
              {yes}
            </button>
          </div>
        </form>
      </dialog>
    </>
  )
}
