/** The link that opens a node's dashboard, signed in. A browser sends a URL's fragment to no server. */
export function dashboardLink({ url, token }: { url: string; token: string }): string {
  return `${url.replace(/\/+$/, '')}/#${new URLSearchParams({ token })}`
}
