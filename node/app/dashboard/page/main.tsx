/** The dashboard: a page that reads the node's JSON-RPC methods, as any other client does. */
import './styles/page.css'
import './styles/widgets.css'
import './styles/charts.css'
import './styles/results.css'
import './styles/form.css'
import { type JSX, render } from 'preact'
import { useLayoutEffect, useMemo, useState } from 'preact/hooks'
import {
  forgetToken,
  keepToken,
  keptToken,
  onSignOutElsewhere,
  signOutEveryTab,
  takeLinkedToken,
} from './kept-token.ts'
import { Session, SessionContext } from './session.ts'
import { Shell } from './shell.tsx'
import { SignIn } from './sign-in.tsx'

const UNKNOWN_TOKEN = 'This site does not know that token. It may be another site’s, or have been replaced.'

interface Access {
  token?: string
  /** Set for a new token. It takes the place of the one that is kept only once the node has accepted it. */
  toKeep?: 'in this tab' | 'in this browser'
  /** Whether the token before this one was refused. */
  wasRefused?: boolean
}

function linkedAccess(): Access | undefined {
  const token = takeLinkedToken()
  return token === undefined ? undefined : { token, toKeep: 'in this tab' }
}

function Dashboard(): JSX.Element {
  const [access, setAccess] = useState<Access>(() => linkedAccess() ?? { token: keptToken() })
  const { token, toKeep, wasRefused } = access
  const session = useMemo(() => {
    if (token === undefined) return undefined
    return new Session(token, {
      onAccepted: () => toKeep && keepToken(token, toKeep === 'in this browser'),
      onRefused(): void {
        forgetToken(token)
        setAccess((now) => (now === access ? { token: keptToken(), wasRefused: true } : now))
      },
      onSignOut(): void {
        signOutEveryTab()
        setAccess({})
      },
    })
  }, [access])

  useLayoutEffect(() => {
    const leaving = new AbortController()
    // A link that is pasted into an open page does not load it again.
    const follow = (): void => {
      const linked = linkedAccess()
      if (linked) setAccess(linked)
    }
    addEventListener('hashchange', follow, { signal: leaving.signal })
    onSignOutElsewhere(() => setAccess({ token: keptToken() }), leaving.signal)
    return () => leaving.abort()
  }, [])

  if (!session) {
    const signIn = (given: string, isLasting: boolean): void =>
      setAccess({ token: given, toKeep: isLasting ? 'in this browser' : 'in this tab' })
    return <SignIn refusal={wasRefused ? UNKNOWN_TOKEN : undefined} onSignIn={signIn} />
  }
  return (
    <SessionContext.Provider value={session}>
      <Shell key={token} remark={wasRefused ? `${UNKNOWN_TOKEN} You are signed in as you were before.` : undefined} />
    </SessionContext.Provider>
  )
}

render(<Dashboard />, document.body)
