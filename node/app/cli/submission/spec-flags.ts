/** What the command line says of a job, once Commander has parsed it. */
import type { Goal } from '../../../../protocols/goals.ts'

type Assignment = [name: string, value: string]

export interface SpecFlags {
  dryRun?: boolean
  name?: string
  cpus?: number
  /** MiB */
  mem?: number
  disk?: number
  gpus?: number
  gpuType?: string
  /** Seconds */
  time?: number
  env?: Assignment[]
  secret?: string[]
  inputs?: string[]
  shared?: string[]
  dataset?: string[]
  outputs?: string[]
  checkpoint?: string[]
  checkpointEvery?: string
  grace?: string
  software?: string[]
  image?: string
  module?: string[]
  require?: Assignment[]
  retries?: number
  project?: string
  whenUnreachable?: 'rerun' | 'wait'
  array?: string
  maxParallel?: number
  sweep?: Assignment[]
  sweepFile?: string
  eachLine?: string
  notify?: string
  reuse?: string
  size?: string
  chdir?: string
  site?: string[]
  excludeSite?: string[]
  cloud?: 'never' | 'private' | 'any'
  deadline?: string
  /** US dollars */
  budget?: number
  after?: string[]
  goal?: Goal
  siteCap?: [site: string, cpuTime: string | null][]
}

/** Submit's arguments before and after `--`. */
export interface Words {
  files: string[]
  command: string[]
}

/** `--site` and `--exclude-site` may each be repeated, and may each hold a list. */
export function placementOf(flags: Pick<SpecFlags, 'site' | 'excludeSite'>): {
  sites?: string[] | 'any'
  excludeSites?: string[]
} {
  const [named, excludeSites] = [flags.site, flags.excludeSite].map((lists) =>
    lists?.flatMap((list) => list.split(',')),
  )
  return { sites: named?.every((name) => name === 'any') ? 'any' : named, excludeSites }
}
