/** CASA's assign heuristic: which of the offers get the tasks. */

import type { Member } from '../../../protocols/ids.ts'
import type { Offer, Shape, Wave } from '../../../protocols/peer.ts'
import type { Random } from '../../model/random.ts'
import { expectedRunMs } from '../estimates/run-time.ts'
import { assumedStagingMs } from './default-policy.ts'
import type { CasaPolicy, Contender } from './policy.ts'

export interface Bid {
  site: Member
  offer: Offer
}

export interface Candidate extends Bid {
  /** The most tasks that the home would give this site. */
  room: number
  /** How long the inputs would take to get there, where more is known than their size. */
  stagingMs?: number
}

export interface Award extends Candidate {
  /** The part of the offer that is taken up. */
  waves: Wave[]
}

interface Awarder {
  self: Member
  random: Random
  casa: CasaPolicy
}

/**
 * Hands out `count` tasks wave by wave. Each wave's winner is drawn among the policy's finalists with a weight of
 * 1 / (time to finish), so that homes which ask at once do not all pick the same site.
 */
export function award(candidates: Candidate[], count: number, shape: Shape, { self, random, casa }: Awarder): Award[] {
  const awards: Award[] = candidates.map(({ site, offer, room, stagingMs }) => ({
    site,
    offer,
    room,
    stagingMs,
    waves: [],
  }))
  const nextWave = (award: Award): (Contender & { award: Award; count: number })[] => {
    const wave = award.room > 0 ? award.offer.waves[award.waves.length] : undefined
    if (!wave) return []
    const isHome = award.site.id === self.id
    const readyMs = Math.max(wave.startMs, isHome ? 0 : (award.stagingMs ?? assumedStagingMs(shape)))
    return [{ award, count: wave.count, startMs: wave.startMs, readyMs, slack: award.offer.slack, isHome }]
  }

  for (let left = count; left > 0; ) {
    const finalists = casa.finalists(awards.flatMap(nextWave))
    const winner = random.draw(finalists, ({ readyMs }) => 1 / (readyMs + expectedRunMs(shape)))
    if (!winner) break
    const taken = Math.min(left, winner.award.room, winner.count)
    winner.award.waves.push({ count: taken, startMs: winner.startMs })
    winner.award.room -= taken
    left -= taken
  }
  return awards.filter(({ waves }) => waves.length > 0)
}

/** How many tasks the offer would start at once. */
export function freeNow({ waves: [first] }: Offer): number {
  return first?.startMs === 0 ? first.count : 0
}

export function taskCount(waves: Wave[]): number {
  return waves.reduce((sum, wave) => sum + wave.count, 0)
}
