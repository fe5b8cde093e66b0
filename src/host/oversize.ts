/**
 * A runner knows one partition, and what one of its hosts holds. A script may name another partition, or tasks that
 * span hosts. So a task with options of its own that fits nowhere here is left for its batch system to judge.
 */
import type { Shape } from '../../protocols/peer.ts'
import type { Demand } from '../estimates/backfill.ts'
import { roomFor } from '../estimates/room.ts'
import type { Host } from './state.ts'

/** With `asked`, the sizes are a stand-in: the task is planned as one CPU, and submitted as what it asked for. */
export type PlannedShape = Shape & { asked?: Shape }

export function unlessOversize(host: Host, demand: Demand): Demand {
  const { shape: asked, isGuest } = demand
  if (isGuest || !asked.system) return demand
  const fitsAPool = (some: Demand): boolean => [...host.pools.values()].some((pool) => !pool.lackFor(some))
  if (fitsAPool(demand)) return demand
  const shape = { ...asked, cpus: 1, memoryMiB: 0, gpus: 0, gpuType: undefined, nodes: 1, limitMs: undefined, asked }
  const standIn = { ...demand, shape, need: roomFor(shape) }
  return fitsAPool(standIn) ? standIn : demand
}
