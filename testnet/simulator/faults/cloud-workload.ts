/** The clouds of one fault run, and the jobs that may use them. Money is often so tight that one more lease would pass a cap. */
import type { Catalog, InstanceType } from '../../../protocols/cloud.ts'
import type { Settings } from '../../../src/context/settings.ts'
import type { Random } from '../../../src/model/random.ts'
import { type PlannedJob, pick } from './workload.ts'

/** More than any run can spend. */
export const AMPLE_USD = 10_000
export const BOOT_MS = 8_000
/** No site has a machine this large. */
const LARGE_CPUS = 8

export function planCloud(random: Random, minInstances: number): Settings['cloud'] {
  const cap = (): number => pick(random, [AMPLE_USD, AMPLE_USD, AMPLE_USD, 3 * random.fraction(), random.fraction()])
  const [ownerUsd, otherUsd] = [cap(), pick(random, [cap(), cap(), 0])]
  return {
    monthlyBudgetUsd: cap(),
    userBudgetUsd: (user) => (user === 'owner' ? ownerUsd : otherUsd),
    monthOf: () => 'always',
    minInstances,
    maxInstances: minInstances + pick(random, [1, 2, 3, 8]),
    burstAfterMs: pick(random, [3_000, 10_000, 10_000, 600_000]),
    idleMs: pick(random, [5_000, 60_000]),
    bootMs: pick(random, [BOOT_MS, BOOT_MS, 500, 60_000]),
    labels: {},
  }
}

export function planCatalog(random: Random): Catalog {
  const hasSpot = random.fraction() < 0.5
  const type = (name: string, cpus: number, usdPerHour: number): InstanceType => ({
    ...{ name, cpus, memoryMiB: 2 ** 16, diskMiB: 2 ** 16, gpus: 0, arch: 'x64', speed: 1, usdPerHour },
    spotUsdPerHour: hasSpot ? usdPerHour / 3 : undefined,
  })
  return {
    types: [type('small', 2, 0.3), type('large', LARGE_CPUS, 1)],
    zones: { public: ['a', 'b'], private: pick(random, [[], ['tunnel']]) },
    billing: { periodSeconds: pick(random, [1, 1, 1, 1, 3_600]), minimumSeconds: 60 },
  }
}

export function planBudget(random: Random): number {
  return pick(random, [AMPLE_USD, AMPLE_USD, 2 * random.fraction(), 0.3 * random.fraction(), 0.05 * random.fraction()])
}

/** Gives a job its terms. Some come to fit only instances, and a few of those outlast their first lease. */
export function addTerms(random: Random, job: PlannedJob): void {
  const { spec, tasks } = job
  const renting = job.home.world.sites.filter(({ cloud }) => cloud)
  if (random.fraction() < 0.5) job.home = pick(random, renting)
  // Tasks that end in a blink never call for an instance.
  const slowedMs = job.home.cloud && tasks.every(({ runMs }) => runMs < 1_000) ? 5_000 : 0
  for (const task of tasks) task.runMs += slowedMs
  if (slowedMs > 0) spec.resources.timeSeconds &&= 10
  job.user = pick(random, ['owner', 'owner', 'other'])
  job.deadlineInMs = job.home.cloud && pick(random, [undefined, undefined, undefined, 30_000, 120_000])
  spec.budgetUsd = random.fraction() < 0.8 ? planBudget(random) : undefined
  spec.placement = { ...spec.placement, cloud: pick(random, [undefined, undefined, undefined, 'private', 'never']) }
  if (!job.home.cloud || random.fraction() < 0.5) return
  spec.resources = { ...spec.resources, cpus: pick(random, [5, LARGE_CPUS]), gpus: 0 }
  if (random.fraction() < 0.5) spec.whenUnreachable = 'wait'
  if (tasks.length > 1 || random.fraction() < 0.7) return
  spec.resources.timeSeconds = pick(random, [undefined, 1_000])
  for (const task of tasks) task.runMs = 900_000
}
