/**
 * Whom to dial and whom to drop. Nothing is done between the target and the ceiling, so that one site's surplus does not
 * become another's shortage. Both ends rank a pair alike, so they keep the same links, and the ranks are random, so the
 * links form no cliques. The simulator's overlay follows the same rules.
 */
import { createHash } from 'node:crypto'
import type { SiteId } from '../../../protocols/ids.ts'
import type { PeerMessage } from '../../../protocols/peer.ts'

export const NEIGHBOURS = {
  target: 12,
  ceiling: 16,
  /** A new link is safe from pruning for this long: time for a job to ask the site that was found for it. */
  newMs: 10_000,
  /** So is one that has carried work. By default a home checks on its hosts a little more often. */
  idleMs: 150_000,
  firstRedialMs: 250,
  longestRedialMs: 4_000,
} as const

export const DISCOVERY = {
  /** Every member provides this key. */
  federationKey: 'federation',
  /** Each key costs some twenty connections. The sites that store it forget it only when they restart. */
  publishEveryMs: 3_600_000,
  /** One answer lists up to twenty sites, so a walk need not go on to its end. */
  answersPerWalk: 2,
  sameSearchEveryMs: 10_000,
  keysPerSearch: 8,
  dialsPerSearch: 4,
} as const

/** These go to any neighbour. If they counted as work, a busy site would keep every link that the DHT ever opened. */
const QUESTIONS = new Set<PeerMessage['type']>(['request', 'inform', 'vacancy', 'accept', 'decline'])

export function carriesWork(messages: PeerMessage[]): boolean {
  return messages.some(({ type }) => !QUESTIONS.has(type))
}

/** Whether a lost link must be redialled. The period is well short of the idle time, so a pruned link is not. */
export function isInUse(usedAtMs: number, nowMs: number): boolean {
  return nowMs - usedAtMs < NEIGHBOURS.idleMs / 2
}

export function isIdle({ upAtMs, usedAtMs }: { upAtMs: number; usedAtMs: number }, nowMs: number): boolean {
  return nowMs - upAtMs > NEIGHBOURS.newMs && nowMs - usedAtMs > NEIGHBOURS.idleMs
}

export interface Candidate {
  id: SiteId
  dialAtMs: number
  /** It has work with this site, so it is dialled however many neighbours there are. */
  wanted: boolean
}

/** Those that have been due the longest go first, so that dead sites cannot crowd out living ones. */
export function chooseDials(candidates: Candidate[], linkedOrDialling: number, nowMs: number): SiteId[] {
  const due = candidates.filter(({ dialAtMs }) => dialAtMs <= nowMs).sort((a, b) => a.dialAtMs - b.dialAtMs)
  const others = due.filter(({ wanted }) => !wanted).slice(0, Math.max(0, NEIGHBOURS.target - linkedOrDialling))
  return [...due.filter(({ wanted }) => wanted), ...others].map(({ id }) => id)
}

/**
 * From the providers of each key that a task wants, those that have the most. A rare key counts for more, as the list
 * for a common one is cut short, and may well leave out the one site that has them all.
 */
export function chooseProviders(lists: SiteId[][], isNew: (id: SiteId) => boolean, fraction = Math.random): SiteId[] {
  const scores = new Map<SiteId, number>()
  for (const list of lists) for (const id of list) scores.set(id, (scores.get(id) ?? 0) + 1 / list.length)
  return [...scores]
    .filter(([id]) => isNew(id))
    .map(([id, score]) => ({ id, score, lot: fraction() }))
    .sort((a, b) => b.score - a.score || a.lot - b.lot)
    .slice(0, DISCOVERY.dialsPerSearch)
    .map(({ id }) => id)
}

export function choosePruned(self: SiteId, idle: SiteId[]): SiteId[] {
  if (idle.length <= NEIGHBOURS.ceiling) return []
  const rank = (id: SiteId): number => createHash('sha256').update([self, id].sort().join()).digest().readUInt32BE()
  return idle
    .map((id) => ({ id, rank: rank(id) }))
    .sort((a, b) => a.rank - b.rank)
    .slice(NEIGHBOURS.ceiling)
    .map(({ id }) => id)
}

export function redialDelayMs(failures: number): number {
  return jittered(Math.min(NEIGHBOURS.firstRedialMs * 2 ** failures, NEIGHBOURS.longestRedialMs))
}

/** Between half and all of it, so that sites that started together drift apart. */
export function jittered(ms: number, fraction = Math.random): number {
  return ms * (0.5 + fraction() / 2)
}
