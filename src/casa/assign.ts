/** CASA's assign heuristic: which of the offers get the tasks. */
import type { SiteId } from '../../protocols/ids.ts'
import type { Shape, Wave } from '../../protocols/peer.ts'
import { expectedRunMs } from '../estimates/run-time.ts'
import type { Random } from '../random.ts'
import { stagingMs } from './reschedule.ts'
import type { Bid } from './rounds.ts'

/** Starts this close to the best are as good as the best, for all that an estimate can tell. */
const NEAR_BEST = { factor: 1.1, plusMs: 1_000 }

export interface Candidate extends Bid {
  /** The most tasks that the home would give this site. */
  room: number
}

export interface Award extends Bid {
  /** The part of the offer that is taken up. */
  waves: Wave[]
}

interface Cursor extends Award {
  room: number
  /** The first wave not yet taken, and when its tasks would start, inputs and all. */
  next: Wave | undefined
  readyMs: number
}

/**
 * Hands out `count` tasks wave by wave. Each wave goes to one of the sites that could start it about soonest:
 * the tightest fit if they are free now, which keeps wide holes for wide tasks, and else by a draw
 * with CASA's weight of 1 / (time to finish), so that homes which ask at once do not all pick the same site.
 */
export function award(candidates: Candidate[], count: number, shape: Shape, home: SiteId, random: Random): Award[] {
  const advance = (cursor: Cursor): Cursor => {
    cursor.next = cursor.room > 0 ? cursor.offer.waves[cursor.waves.length] : undefined
    cursor.readyMs = Math.max(cursor.next?.startMs ?? Infinity, cursor.site.id === home ? 0 : stagingMs(shape))
    return cursor
  }
  const cursors = candidates.map((candidate) => advance({ ...candidate, waves: [], next: undefined, readyMs: 0 }))

  for (let left = count; left > 0; ) {
    const winner = random.draw(finalists(cursors), (cursor) => 1 / (cursor.readyMs + expectedRunMs(shape)))
    if (!winner?.next) break
    const taken = Math.min(left, winner.room, winner.next.count)
    winner.waves.push({ count: taken, startMs: winner.next.startMs })
    winner.room -= taken
    left -= taken
    advance(winner)
  }
  return cursors.filter((cursor) => cursor.waves.length > 0)
}

function finalists(cursors: Cursor[]): Cursor[] {
  const bestMs = Math.min(...cursors.map((cursor) => cursor.readyMs))
  const near = cursors.filter((cursor) => cursor.next && cursor.readyMs <= bestMs * NEAR_BEST.factor + NEAR_BEST.plusMs)
  const free = near.filter((cursor) => cursor.next?.startMs === 0)
  const tightest = Math.min(...free.map((cursor) => cursor.offer.slack))
  return free.length > 0 ? free.filter((cursor) => cursor.offer.slack === tightest) : near
}

/** The latest start at which an offer of `startMs` still counts as kept. */
export function toleratedStartMs(startMs: number): number {
  return 1.5 * startMs + NEAR_BEST.plusMs
}

export function taskCount(waves: Wave[]): number {
  return waves.reduce((sum, wave) => sum + wave.count, 0)
}
