/** CASA's accept-on-inform heuristic: when a move is worth making. */
import type { Shape } from '../../protocols/peer.ts'
import { RULES } from '../settings.ts'

export const LEAST_GAIN_MS = 1_000

/** How long the inputs take to reach another site. */
export function stagingMs(shape: Shape): number {
  return (shape.inputBytes ?? 0) / RULES.bytesPerMs
}

/** Estimates are rough, so only a wait that at least halves is a real gain. */
export function isWorthMoving(shape: Shape, waitMs: number, offeredMs: number): boolean {
  const newWaitMs = Math.max(offeredMs, stagingMs(shape))
  return 2 * newWaitMs <= waitMs && waitMs - newWaitMs >= LEAST_GAIN_MS
}
