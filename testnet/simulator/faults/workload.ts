/** The sites and jobs of one fault run, drawn from its seed. They are small, so that each fault meets work in flight. */
import type { JobId } from '../../../protocols/ids.ts'
import { JobSpec } from '../../../protocols/job-spec.ts'
import { permits } from '../../../src/context/neighbours.ts'
import type { Stage } from '../../../src/model/jobs/stages.ts'
import type { Random } from '../../../src/model/random.ts'
import { mismatch } from '../../../src/policy/matching.ts'
import { DEFAULT_POLICY } from '../../../src/policy/policy.ts'
import { Disk } from '../disk.ts'
import type { SimulatedSite, SiteOptions } from '../site.ts'

export const LOST_AFTER_MS = 20_000

export interface PlannedJob {
  id: JobId
  home: SimulatedSite
  spec: JobSpec
  user: string
  deadlineInMs?: number
  stages?: Stage[]
  /** For each task: how long it runs, and how many of its runs fail before one succeeds. */
  tasks: { runMs: number; failures: number }[]
}

export function pick<T>(random: Random, choices: readonly T[]): T {
  return choices[random.below(choices.length)] as T
}

export function planSite(random: Random): SiteOptions {
  const lending = pick(random, [
    { sites: 'all' },
    { sites: 'all' },
    { sites: 'all', maxCpus: 2 },
    { sites: 'none' },
  ] as const)
  const cpus = pick(random, [1, 2, 4])
  const gpuDevices = pick(random, [[], [], ['0', '1']])
  const total = { cpus, memoryMiB: 0, gpus: gpuDevices.length }
  const cluster = pick(random, [undefined, undefined, { system: 'slurm', nodes: 1, total, maxQueued: 3 } as const])
  return {
    settings: { ...DEFAULT_POLICY, lostAfterMs: LOST_AFTER_MS, rescheduleMs: pick(random, [1_000, 3_000]), lending },
    machines: [{ cpus, gpuDevices, cluster }],
    disk: new Disk(),
  }
}

export function planJob(random: Random, number: number, sites: SimulatedSite[]): PlannedJob {
  const count = pick(random, [1, 1, 1, 3, 8, 20])
  const runMs = pick(random, [5, 400, 4_000, 30_000])
  const someSite = (): string => pick(random, sites).member.name
  const spec = JobSpec.parse({
    command: ['work'],
    array: `0-${count - 1}`,
    inputs: random.fraction() < 0.4 ? [{ path: 'input', sha256: hashOf(`input ${number}`) }] : [],
    resources: {
      cpus: pick(random, [1, 1, 1, 2]),
      gpus: pick(random, [0, 0, 0, 0, 0, 1]),
      timeSeconds: pick(random, [undefined, runMs / 500, runMs / 20]),
    },
    maxParallel: pick(random, [undefined, undefined, 2]),
    retries: pick(random, [0, 0, 1, 2]),
    whenUnreachable: pick(random, ['rerun', 'rerun', 'wait']),
    placement: pick(random, [{}, {}, {}, { sites: [someSite(), someSite()] }, { excludeSites: [someSite()] }]),
  })
  const tasks = Array.from({ length: count }, () => ({
    runMs: Math.ceil(runMs * (0.5 + random.fraction())),
    failures: pick(random, [0, 0, 0, 0, 0, 1, 3]),
  }))
  return { id: `job-${number}` as JobId, home: pick(random, sites), user: 'owner', spec, tasks }
}

/** Distinct for distinct text, which is all that the simulator needs of a hash. */
export function hashOf(text: string): string {
  return Buffer.from(text).toString('hex').padStart(64, '0').slice(-64)
}

export function allowsSite({ placement: { sites, excludeSites } }: JobSpec, { member }: SimulatedSite): boolean {
  return permits({ only: sites === 'any' ? undefined : sites, except: excludeSites }, member.name)
}

export function mayRunAt({ spec, home }: PlannedJob, site: SimulatedSite): boolean {
  const { cpus = 1, gpus = 0 } = spec.resources
  const { lending } = site.settings
  return (
    allowsSite(spec, site) &&
    (site === home || (lending.sites === 'all' && cpus <= (lending.maxCpus ?? Infinity))) &&
    !mismatch({ cpus, gpus, memoryMiB: 0 }, site.worker.machine)
  )
}
