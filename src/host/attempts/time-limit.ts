/** When an attempt is warned, and when it is killed. A task's grace comes after its own limit, but within a site's. */
import { RULES } from '../../model/rules.ts'
import type { Attempt } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'
import type { Pool } from '../state/pool.ts'

/** The grace takes at most this part of what a site allows. */
const GRACE_SHARE = 1 / 4
/** A batch system's clock starts before the task does. */
const BATCH_LAUNCH_MS = 10_000
const LEAST_LIMIT_MS = 1_000

export interface TimeLimit {
  /** Infinity if there is none. */
  limitMs: number
  graceMs?: number
  /** A checkpointing task has not used up its own limit by then. */
  isSlice: boolean
}

export function timeLimitOf({ context }: Host, { record, placement }: Attempt, pool: Pool | undefined): TimeLimit {
  const { template, shape } = placement.record
  const { allowedMs = Infinity, resumes } = record.task
  const askedMs = (shape.asked ?? shape).limitMs ?? Infinity
  if (template.graceMs === undefined) return { limitMs: Math.min(askedMs, allowedMs), isSlice: false }

  const { cluster, leftMs } = pool?.machine ?? {}
  const siteMs = Math.min(
    placement.isGuest ? (context.settings.lending.maxTimeMs ?? Infinity) : Infinity,
    shape.asked ? Infinity : 1000 * (cluster?.maxTimeSeconds ?? Infinity) - BATCH_LAUNCH_MS,
    pool && leftMs !== undefined ? pool.untilMs - context.nowMs : Infinity,
  )
  const graceMs = Math.max(0, Math.min(template.graceMs, GRACE_SHARE * siteMs))
  const ownMs = template.checkpoint ? (template.checkpoint.limitMs ?? Infinity) - (resumes?.usedMs ?? 0) : askedMs
  const sliceMs = Math.min(allowedMs, Math.max(LEAST_LIMIT_MS, siteMs - Math.max(graceMs, RULES.warningDelayMs)))
  return {
    limitMs: Math.min(sliceMs, Math.max(ownMs, template.checkpoint ? LEAST_LIMIT_MS : 0)),
    graceMs,
    isSlice: sliceMs < ownMs || ownMs === Infinity,
  }
}
