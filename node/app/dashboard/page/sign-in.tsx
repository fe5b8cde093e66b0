import type { JSX } from 'preact'
import { useEffect, useRef, useState } from 'preact/hooks'
import { Notice } from './widgets/panel.tsx'

interface Props {
  /** Why the last token was not taken. */
  refusal: string | undefined
  onSignIn(token: string, isLasting: boolean): void
}

export function SignIn({ refusal, onSignIn }: Props): JSX.Element {
  const field = useRef<HTMLInputElement>(null)
  const [isLasting, setLasting] = useState(false)
  useEffect(() => {
    document.title = 'Sign in · peerbatch'
    field.current?.focus()
  }, [])
  const submit = (event: Event): void => {
    event.preventDefault()
    onSignIn(field.current?.value.trim() ?? '', isLasting)
  }
  return (
    <main class="sign-in">
      <form class="panel" onSubmit={submit}>
        <h1>
          <img src="icon.svg" alt="" /> peerbatch
        </h1>
        {refusal && <Notice tone="bad" text={refusal} />}
        <label class="field">
          Token
          <input ref={field} type="password" autocomplete="current-password" required />
        </label>
        <label class="check">
          <input type="checkbox" checked={isLasting} onChange={() => setLasting(!isLasting)} />
          Stay signed in on this browser
        </label>
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="quiet">
          <code>peerbatch dashboard</code> prints a link that signs you in. If you have no token yet, the site’s owner
          makes one with <code>peerbatch user add</code>.
        </p>
      </form>
    </main>
  )
}
