/** A button that changes something, after a question. */
import type { ComponentChildren, JSX } from 'preact'
import { useId, useRef, useState } from 'preact/hooks'
import { RpcError } from '../../../../../protocols/rpc-errors.ts'
import { Notice } from './panel.tsx'

interface ActionProps {
  name: string
  /** What it acts on, where several such buttons stand in one view. */
  subject?: string
  question: string
  no: string
  yes: string
  isFinal?: boolean
  act(form: FormData): Promise<unknown>
  children: ComponentChildren
}

export function Action({ name, subject, question, no, yes, isFinal, act, children }: ActionProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null)
  const id = useId()
  const [{ isBusy, failure }, setOutcome] = useState<{ isBusy?: boolean; failure?: string }>({})
  const open = (): void => {
    setOutcome({})
    dialog.current?.querySelector('form')?.reset()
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
      const silence = 'The node did not answer. The page will show whether it heard.'
      setOutcome({ failure: error instanceof RpcError ? error.message : silence })
    }
  }
  return (
    <>
      <button type="button" aria-label={subject && `${name} ${subject}…`} onClick={open}>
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

interface FieldProps {
  label: string
  name: string
  hint: string
  isRequired?: boolean
}

/** A line of text in an action's form. */
export function Field({ label, name, hint, isRequired }: FieldProps): JSX.Element {
  return (
    <label class="field">
      {label} <input name={name} placeholder={hint} required={isRequired} autocomplete="off" />
    </label>
  )
}

export function Check({ label, name }: Pick<FieldProps, 'label' | 'name'>): JSX.Element {
  return (
    <label class="check">
      <input type="checkbox" name={name} /> {label}
    </label>
  )
}

/** Undefined if it was left empty. */
export function entered(form: FormData, name: string): string | undefined {
  return String(form.get(name) ?? '').trim() || undefined
}
