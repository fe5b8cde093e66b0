/** How long tasks are expected to run. */
import type { Shape } from '../../../protocols/peer.ts'
import { RULES } from '../../model/rules.ts'

export function expectedRunMs({ expectedMs, limitMs }: Shape): number {
  return Math.max(1, Math.min(expectedMs ?? limitMs ?? RULES.unknownRunMs, limitMs ?? Infinity))
}

/** A task that has outrun its estimate is expected to run as long again, within its limit. */
export function expectedEndMs(shape: Shape, startedMs: number, nowMs: number): number {
  const ranMs = nowMs - startedMs
  const expectedMs = expectedRunMs(shape)
  const totalMs = ranMs < expectedMs ? expectedMs : Math.min(2 * ranMs, shape.limitMs ?? Infinity)
  return Math.max(startedMs + totalMs, nowMs + 1)
}

/** For a machine that must not be outlasted. Without a limit, only like tasks that have ended can vouch for a task. */
export function longestRunMs({ expectedMs = Infinity, limitMs, isSliceable }: Shape): number {
  return leastStayMs({ isSliceable }, limitMs ?? RULES.runTimeMargin * expectedMs)
}

/** How long a machine must stay to be of use to a task that takes `runMs`. */
export function leastStayMs({ isSliceable }: Pick<Shape, 'isSliceable'>, runMs: number): number {
  return isSliceable ? Math.min(runMs, RULES.leastSliceMs) : runMs
}
