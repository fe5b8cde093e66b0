/**
 * Whose turn it is at a host. Its own users come before guests. Among guests the site that runs the least here goes
 * next, and within a site the user who does; between equals, whoever was served longest ago. So a newcomer gets the
 * next free slot however much the others have queued, and nothing has to be remembered across a restart.
 */
import type { Attempt } from './attempt.ts'

/** What a site or a user runs at this host now. */
export interface Usage {
  cpus: number
  /** The number of its last start at this host. */
  servedAt: number
}

/** One user of one site. Its attempts take their turns in order of age. */
export interface Submitter {
  key: string
  isGuest: boolean
  site: Usage
  user: Usage
  waiting: Set<Attempt>
  /** The expected CPU time of those. */
  waitingCpuMs: number
  lastArrival: number
}

/** Whether it has nothing waiting or running at this host. */
export function isAbsent({ waiting, user }: Submitter): boolean {
  return waiting.size === 0 && user.cpus === 0
}

export function oldestOf({ waiting }: Submitter): Attempt | undefined {
  return waiting.values().next().value
}

type Standing = Pick<Submitter, 'isGuest' | 'site' | 'user'>

/** Below zero if `a` goes first. */
export function compareTurns(a: Standing, b: Standing): number {
  return Number(a.isGuest) - Number(b.isGuest) || compareUsage(a.site, b.site) || compareUsage(a.user, b.user)
}

function compareUsage(a: Usage, b: Usage): number {
  return a.cpus - b.cpus || a.servedAt - b.servedAt
}

export function charge({ site, user }: Standing, cpus: number, start?: number): void {
  for (const usage of [site, user]) {
    usage.cpus += cpus
    usage.servedAt = start ?? usage.servedAt
  }
}

interface Cursor extends Standing {
  next: Attempt | undefined
  rest: Iterator<Attempt, undefined>
}

/**
 * The waiting attempts in the order in which they would start if nothing ended meanwhile.
 * With a `newcomer`, only those that would start before one more attempt of its.
 */
export function* inTurn(submitters: Iterable<Submitter>, starts: number, newcomer?: Submitter): Generator<Attempt> {
  const sites = new Map<Usage, Usage>()
  const cursorOf = ({ isGuest, site, user, waiting }: Submitter): Cursor => {
    const siteCopy = sites.get(site) ?? { ...site }
    sites.set(site, siteCopy)
    const rest = waiting.values()
    return { isGuest, site: siteCopy, user: { ...user }, next: rest.next().value, rest }
  }
  const stop = newcomer && cursorOf(newcomer)
  const cursors = new Set(stop && [stop])
  for (const submitter of submitters) if (submitter !== newcomer) cursors.add(cursorOf(submitter))

  for (let start = starts + 1; ; start++) {
    let first: Cursor | undefined
    for (const cursor of cursors) if (!first || goesBefore(cursor, first)) first = cursor
    if (!first?.next) return
    yield first.next
    charge(first, first.next.placement.need.cpus, start)
    first.next = first.rest.next().value
    if (!first.next && first !== stop) cursors.delete(first)
  }
}

function goesBefore(a: Cursor, b: Cursor): boolean {
  return (compareTurns(a, b) || (a.next?.arrival ?? Infinity) - (b.next?.arrival ?? Infinity)) < 0
}
