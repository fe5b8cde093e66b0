/**
 * Whom to dial and whom to drop. Nothing is done between the target and the ceiling, so that one site's surplus does not
 * become another's shortage. Both ends rank a pair alike, so they keep the same links, and the ranks are random, so the
 * links form no cliques.
 */
import { createHash } from 'node:crypto'
import type { SiteId } from '../../protocols/ids.ts'

export const NEIGHBOURS = {
  target: 12,
  ceiling: 16,
  /** A link is safe from pruning for this long after it came up or carried a message. */
  idleMs: 120_000,
  firstRedialMs: 250,
  longestRedialMs: 4_000,
} as const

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

export function choosePruned(self: SiteId, idle: SiteId[]): SiteId[] {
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
export function jittered(ms: number): number {
  return ms * (0.5 + Math.random() / 2)
}
