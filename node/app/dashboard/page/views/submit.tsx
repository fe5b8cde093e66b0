/** The form that submits a job: a new one, or an earlier one with changes. */
import type { JSX } from 'preact'
import { useEffect, useLayoutEffect, useReducer, useRef } from 'preact/hooks'
import type { FormField } from '../../../../../protocols/rpc/form.ts'
import { linkTo, type Query } from '../address.ts'
import { useAnswer } from '../asking-once.ts'
import { many, sentence } from '../format.ts'
import { formFor } from '../job-form.ts'
import { useSession } from '../session.ts'
import { Awaited, Notice, Panel } from '../widgets/panel.tsx'
import { Alternatives, Field, type OfForm, SecretValues } from './form-fields.tsx'
import { FormInputs, KeptSettings } from './form-inputs.tsx'

const NEEDS: FormField[] = ['cpus', 'memory', 'time', 'gpus']
const TERMS: FormField[] = ['sites', 'retries', 'deadline', 'budget']
const MORE: FormField[] = ['outputs', 'env', 'modules', 'workdir', 'secrets']

/** `query.from` is the earlier job. */
export function Submit({ user, query }: { user: string; query: Query }): JSX.Element {
  const session = useSession()
  const { from: job } = query
  const filled = useAnswer(
    async (_, signal) => job && { job, ...(await session.call('form.fill', { jobId: job }, signal)) },
    job ?? '',
  )
  const earlier = filled.data && filled.data.job === job ? filled.data : undefined
  return (
    <>
      <header class="heading">
        <div>
          <h1>{job ? 'Run again with changes' : 'New job'}</h1>
          <p class="quiet">
            <a href={linkTo(['jobs'])}>Jobs</a> /{' '}
            {job ? (
              <a class="id" href={linkTo(['jobs', job])}>
                {job}
              </a>
            ) : (
              'new'
            )}
          </p>
        </div>
      </header>
      {job && !earlier ? <Awaited live={filled} /> : <Form key={job} form={formFor(session, user, earlier)} />}
    </>
  )
}

function Form({ form }: OfForm): JSX.Element {
  const [, redraw] = useReducer((count: number, _event: Event) => count + 1, 0)
  useEffect(() => {
    form.addEventListener('change', redraw)
    return () => form.removeEventListener('change', redraw)
  }, [form])

  // After a refusal the keyboard goes on from the first field that needs mending.
  const element = useRef<HTMLFormElement>(null)
  const [refusals, countRefusal] = useReducer((count: number, _: null) => count + 1, 0)
  useLayoutEffect(() => {
    if (refusals > 0) element.current?.querySelector<HTMLElement>('[aria-invalid="true"]')?.focus()
  }, [refusals])

  const send = async (event: Event, dryRun: boolean): Promise<void> => {
    event.preventDefault()
    if (form.isBusy) return
    const jobId = await form.submit({ dryRun })
    if (!jobId) countRefusal(null)
    else if (element.current) location.hash = linkTo(['jobs', jobId])
  }
  const { fields, chosen } = form.entered
  const usesMore = MORE.some((name) => fields[name] || form.problems.some(({ field }) => field === name))
  const more = useRef<HTMLDetailsElement>(null)
  useLayoutEffect(() => {
    if (usesMore && more.current) more.current.open = true
  }, [usesMore, form.isBusy])

  const settings = form.earlier?.settings ?? []
  const fieldsFor = (names: FormField[]): JSX.Element[] =>
    names.map((name) => <Field key={name} form={form} name={name} />)
  return (
    <form ref={element} class="job-form" onSubmit={(event) => send(event, false)} noValidate>
      <div class="column">
        <Panel title="What to run">
          <div class="body">
            <Alternatives form={form} group="work" legend="What to run" />
            {chosen.work === 'script' && <Field form={form} name="args" />}
          </div>
        </Panel>
        <Panel title="Inputs">
          <div class="body">
            <FormInputs form={form} />
          </div>
        </Panel>
        <Panel title="Sweep">
          <div class="body">
            <Alternatives form={form} group="tasks" legend="Kind of sweep" />
          </div>
        </Panel>
      </div>
      <div class="column">
        <Panel title="Job">
          <div class="body">
            <Field form={form} name="name" />
            <div class="field-pairs">{fieldsFor([...NEEDS, ...TERMS])}</div>
            <small>Resources are for each task. An empty field takes the site’s default.</small>
          </div>
          <details ref={more}>
            <summary>Outputs, variables, secrets and more</summary>
            <div class="body">
              {fieldsFor(MORE)}
              <SecretValues form={form} />
            </div>
          </details>
        </Panel>
        {settings.length > 0 && (
          <Panel title="Kept from the earlier job">
            <div class="body">
              <KeptSettings form={form} settings={settings} />
            </div>
          </Panel>
        )}
      </div>
      <footer>
        <Verdict form={form} />
        <div class="actions">
          <button type="submit" class="primary" aria-disabled={form.isBusy}>
            {form.isBusy && form.unsent.size > 0 ? 'Waiting for the uploads…' : 'Submit job'}
          </button>
          <button type="button" aria-disabled={form.isBusy} onClick={(event) => send(event, true)}>
            Check
          </button>
          <button type="button" class="plain" onClick={() => form.reset()}>
            Start over
          </button>
        </div>
      </footer>
    </form>
  )
}

/** What the node said of the whole form. */
function Verdict({ form: { problems, checked } }: OfForm): JSX.Element {
  const general = problems.filter(({ field }) => field === null)
  const marked = new Set(problems.flatMap(({ field }) => field ?? [])).size
  return (
    <>
      {general.map(({ message }) => (
        <Notice key={message} tone="bad" text={message} />
      ))}
      {marked > 0 && (
        <Notice
          tone="bad"
          text={`Nothing was submitted. Correct the ${marked > 1 ? `${marked} marked fields` : 'marked field'}.`}
        />
      )}
      {checked.remarks.map((remark) => (
        <Notice key={remark} tone="warning" text={sentence(remark)} />
      ))}
      {checked.taskCount !== undefined && (
        <Notice tone="plain" text={`No errors. This would be a job of ${many(checked.taskCount, 'task')}.`} />
      )}
    </>
  )
}
