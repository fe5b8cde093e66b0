/** Where the browser keeps the user's token. It is never a cookie, so no other page can make the browser send it. */
const KEY = 'peerbatch.token'

export function keptToken(): string | undefined {
  return unlessBlocked(() => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY)) ?? undefined
}

/** Unless it is to last, it goes when the tab closes. */
export function keepToken(token: string, isLasting: boolean): void {
  unlessBlocked(() => (isLasting ? localStorage : sessionStorage).setItem(KEY, token))
}

export function forgetToken(): void {
  unlessBlocked(() => sessionStorage.removeItem(KEY))
  unlessBlocked(() => localStorage.removeItem(KEY))
}

/** Takes the token of a link like ../link.ts makes out of the address bar. */
export function takeLinkedToken(): string | undefined {
  const token = new URLSearchParams(location.hash.slice(1)).get('token')
  if (!token) return undefined
  history.replaceState(null, '', '#/jobs')
  keepToken(token, false)
  return token
}

/** A browser that is set to store nothing throws. Its user stays signed in until the page is loaded again. */
function unlessBlocked<T>(access: () => T): T | undefined {
  try {
    return access()
  } catch {
    return undefined
  }
}
