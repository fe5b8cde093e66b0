/** The view, its filters and its page are all in the URL's fragment, so that Back, reload and bookmarks work. */
import { useLayoutEffect, useState } from 'preact/hooks'
import type { TaskStatus } from '../../../../protocols/rpc.ts'

export type Query = Record<string, string | undefined>
export type TaskName = Pick<TaskStatus, 'step' | 'round' | 'index'>

export interface Address {
  /** As in `['jobs', ID, 'tasks', '7']`. */
  path: string[]
  query: Query
}

function currentAddress(): Address {
  const [path = '', query] = location.hash.slice(1).split('?')
  return { path: path.split('/').filter(Boolean), query: Object.fromEntries(new URLSearchParams(query)) }
}

export function useAddress(): Address {
  const [, setHash] = useState(location.hash)
  useLayoutEffect(() => {
    const follow = (): void => setHash(location.hash)
    addEventListener('hashchange', follow)
    return () => removeEventListener('hashchange', follow)
  }, [])
  return currentAddress()
}

export function linkTo(path: (string | number)[], query: Query = {}): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1]))
  return `#/${path.map(encodeURIComponent).join('/')}${given.length > 0 ? `?${new URLSearchParams(given)}` : ''}`
}

/** The present view, with some of its query replaced. */
export function linkHere(changes: Query): string {
  const { path, query } = currentAddress()
  return linkTo(path, { ...query, ...changes })
}

export function linkToTask(jobId: string, { step, round, index }: TaskName): string {
  return linkTo(['jobs', jobId, 'tasks', index], { step: step ?? undefined, round: round?.toString() })
}
