/** The dashboard: a page that reads the node's JSON-RPC methods, as any other client does. */
import './styles/page.css'
import './styles/widgets.css'
import './styles/charts.css'
import { type JSX, render } from 'preact'
import { useEffect, useMemo, useState } from 'preact/hooks'
import { forgetToken, keepToken, keptToken, Session, SessionContext, takeLinkedToken } from './session.ts'
import { Shell } from './shell.tsx'
import { SignIn } from './sign-in.tsx'

function Dashboard(): JSX.Element {
  const [token, setToken] = useState(() => takeLinkedToken() ?? keptToken())
  const [refusal, setRefusal] = useState<string>()
  const session = useMemo(() => {
    const signOut = (why?: string): void => {
      forgetToken()
      setToken(undefined)
      setRefusal(why)
    }
    return token === undefined ? undefined : new Session(token, signOut)
  }, [token])

  // A link that is pasted into an open page does not load it again.
  useEffect(() => {
    const follow = (): void => setToken((before) => takeLinkedToken() ?? before)
    addEventListener('hashchange', follow)
    return () => removeEventListener('hashchange', follow)
  }, [])

  if (!session) {
    const signIn = (given: string, isLasting: boolean): void => {
      keepToken(given, isLasting)
      setToken(given)
    }
    return <SignIn refusal={refusal} onSignIn={signIn} />
  }
  return (
    <SessionContext.Provider value={session}>
      <Shell key={token} />
    </SessionContext.Provider>
  )
}

render(<Dashboard />, document.body)
