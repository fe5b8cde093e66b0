/** What submit's flags say of a job, once they are parsed. The fields of the dashboard's form stand for some of them. */
import type { Goal } from '../../../protocols/goals.ts'

type Assignment = [name: string, value: string]

export interface JobFlags {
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

/** `--site` and `--exclude-site` may each be repeated, and may each hold a list. */
export function placementOf(flags: Pick<JobFlags, 'site' | 'excludeSite'>): {
  sites?: string[] | 'any'
  excludeSites?: string[]
} {
  const [named, excludeSites] = [flags.site, flags.excludeSite].map((lists) =>
    lists?.flatMap((list) => list.split(',')),
  )
  return { sites: named?.every((name) => name === 'any') ? 'any' : named, excludeSites }
}
