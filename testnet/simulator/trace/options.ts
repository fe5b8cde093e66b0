/** The flags that `simulate trace` and `simulate compare` share. A mistake in one shows before any replay starts. */
import { InvalidArgumentError } from 'commander'
import { parseArray } from '../../../protocols/array-notation.ts'
import { NotationError } from '../../../protocols/units.ts'
import type { ReplayOptions } from './replay.ts'

const MAX_SITES = 1_000
const MAX_SITE_CPUS = 10_000_000
const MAX_SEEDS = 100

export const POLICIES = ['default', 'paper'] as const
export const QUEUES = ['easy', 'fcfs'] as const

export interface FederationFlags {
  sites: number[]
  queue: (typeof QUEUES)[number]
  /** In seconds. */
  stale: number
}

/** What stays the same in all the replays of a comparison. */
export type Federation = Pick<ReplayOptions, 'sites' | 'backfill' | 'staleSeconds'>

export function federationOf({ sites, queue, stale }: FederationFlags): Federation {
  return { sites, backfill: queue === 'easy', staleSeconds: stale }
}

/** Reads `12x100`, `100,64,32` or `2x100,64` as each site's CPUs. */
export function parseSites(text: string): number[] {
  const sites: number[] = []
  for (const part of text.split(',')) {
    const match = /^(?:(\d+) *[x×] *)?(\d+)$/i.exec(part.trim())
    const [count, cpus] = [Number(match?.[1] ?? 1), Number(match?.[2] ?? 0)]
    if (count < 1 || cpus < 1) {
      throw new InvalidArgumentError('Write SITESxCPUS or a list of CPUs, each above 0: 12x100, 100,64,32 or 2x100,64.')
    }
    if (sites.length + count > MAX_SITES) throw new InvalidArgumentError(`Give at most ${MAX_SITES} sites.`)
    if (cpus > MAX_SITE_CPUS) throw new InvalidArgumentError(`Give a site at most ${MAX_SITE_CPUS} CPUs.`)
    sites.push(...Array<number>(count).fill(cpus))
  }
  return sites
}

/** Reads `3`, `1-5` or `1,4,9`. */
export function parseSeeds(text: string): number[] {
  try {
    const { ranges, maxParallel } = parseArray(text)
    if (maxParallel === undefined && ranges.reduce((sum, { count }) => sum + count, 0) <= MAX_SEEDS) {
      return ranges.flatMap(({ first, step, count }) => Array.from({ length: count }, (_, at) => first + at * step))
    }
  } catch (error) {
    if (!(error instanceof NotationError)) throw error
  }
  throw new InvalidArgumentError(`Give up to ${MAX_SEEDS} different seeds, as in 3, 1-5 or 1,4,9.`)
}
