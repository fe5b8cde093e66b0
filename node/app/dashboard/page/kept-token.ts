/**
 * Where the browser keeps a user's token. It is never a cookie, so no other page can make the browser send it. A browser
 * that is set to store nothing throws at each access, and its user then stays signed in until the page is loaded again.
 */
import { orElse } from '../../../base/errors.ts'

const TOKEN = 'peerbatch.token'
/**
 * The time of this browser's last sign-out. Each tab notes it as it signs in, and is signed out once it has changed.
 * That also reaches a tab that was asleep, or is opened again from the browser's history.
 */
const SIGNED_OUT = 'peerbatch.signedOut'

export function keptToken(): string | undefined {
  const read = (): string | null => {
    if (sessionStorage.getItem(SIGNED_OUT) !== localStorage.getItem(SIGNED_OUT)) sessionStorage.removeItem(TOKEN)
    return sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN)
  }
  return orElse(null, read) ?? undefined
}

/** Unless it is to last, it goes when the tab closes. */
export function keepToken(token: string, isLasting: boolean): void {
  orElse(undefined, () => {
    sessionStorage.clear()
    const signedOut = localStorage.getItem(SIGNED_OUT)
    if (signedOut) sessionStorage.setItem(SIGNED_OUT, signedOut)
    const storage = isLasting ? localStorage : sessionStorage
    storage.setItem(TOKEN, token)
  })
}

/** For a token that the node has refused. Any other stays. */
export function forgetToken(token: string): void {
  orElse(undefined, () => {
    for (const storage of [sessionStorage, localStorage])
      if (storage.getItem(TOKEN) === token) storage.removeItem(TOKEN)
  })
}

export function signOutEveryTab(): void {
  orElse(undefined, () => {
    sessionStorage.clear()
    localStorage.removeItem(TOKEN)
    localStorage.setItem(SIGNED_OUT, new Date().toISOString())
  })
}

export function onSignOutElsewhere(then: () => void, signal: AbortSignal): void {
  addEventListener('storage', ({ key }) => key === SIGNED_OUT && then(), { signal })
  // A page that Back brings out of the browser's memory has heard nothing while it was there.
  addEventListener('pageshow', ({ persisted }) => persisted && keptToken() === undefined && then(), { signal })
}

/** Takes the token of a link like ../link.ts makes out of the address bar. */
export function takeLinkedToken(): string | undefined {
  const token = new URLSearchParams(location.hash.slice(1)).get('token')
  if (!token) return undefined
  history.replaceState(null, '', '#/jobs')
  return token
}
