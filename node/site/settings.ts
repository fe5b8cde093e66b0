/** What the core and the overlay are told of site.yaml. */

import { isStandIn } from '../../protocols/cloud.ts'
import { WorkerId } from '../../protocols/ids.ts'
import { runnerName } from '../../protocols/runners.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import { OWNER } from '../../protocols/users.ts'
import type { Machine } from '../../protocols/worker.ts'
import type { Settings } from '../../src/context/settings.ts'
import { scarceKeys } from '../../src/policy/matching.ts'
import { DEFAULT_POLICY } from '../../src/policy/policy.ts'
import { projectAlias } from '../net/trust/aliases.ts'
import type { SiteKey } from '../net/trust/site-key.ts'
import { ownLibc } from '../runners/machine.ts'
import type { Users } from '../store/users.ts'
import { pilotPools } from './pilots.ts'

/** That of Amazon Linux 2023, on which every image is based. */
const INSTANCE_LIBC = 'glibc 2.34'

/** As in `2027-03`, by UTC. */
const monthOf = (atMs: number): string => new Date(atMs).toISOString().slice(0, 7)

export function coreSettings(config: SiteConfig, users: Users, key: SiteKey): Settings {
  const { scheduling, guests, cloud, labels } = config
  return {
    ...DEFAULT_POLICY,
    lostAfterMs: scheduling.lostAfter * 1000,
    rescheduleMs: scheduling.rescheduleEvery * 1000,
    bytesPerMs: scheduling.bandwidth / 1000,
    lending: {
      sites: guests.sites,
      maxCpus: guests.maxCpus,
      maxGpus: guests.maxGpus,
      modules: lentModules(guests),
      maxTimeMs: guests.maxTime && guests.maxTime * 1000,
      maxWaitMs: guests.maxWait && guests.maxWait * 1000,
      reclaimAfterMs: guests.reclaimAfter * 1000,
      maxSoftwareBytes: config.storage.softwareCache,
    },
    datasets: new Map(Object.entries(config.datasets)),
    excludedSites: config.defaults.placement?.excludeSites,
    userMaxCpus: (user) => users.named(user)?.maxCpus,
    runners: config.runners.map((runner) => WorkerId.parse(runnerName(runner))),
    pilots: pilotPools(config).map(({ pool, plan }) => ({ ...plan, project: projectAlias(key, pool.project) })),
    cloud: cloud && {
      monthlyBudgetUsd: cloud.monthlyBudgetUsd,
      userBudgetUsd: (user) => (user === OWNER ? cloud.monthlyBudgetUsd : (users.named(user)?.budgetUsd ?? 0)),
      monthOf,
      monthStartMs: (atMs) => Date.parse(monthOf(atMs)),
      minInstances: cloud.minInstances,
      maxInstances: cloud.maxInstances,
      burstAfterMs: cloud.burstAfter * 1000,
      idleMs: cloud.idleTime * 1000,
      bootMs: cloud.bootTime * 1000,
      labels,
      libc: isStandIn(cloud) ? ownLibc() : INSTANCE_LIBC,
    },
  }
}

export function lentModules({ sites, modules }: SiteConfig['guests']): 'all' | string[] {
  if (sites === 'none' || modules === 'none') return []
  if (modules === 'all') return 'all'
  return [modules].flat().map((name) => name.toLowerCase())
}

/** The keys under which others find this site when they need something scarce, such as a type of GPU. */
export function lentKeys(machine: Machine, { guests, datasets }: SiteConfig): string[] {
  const gpus = Math.min(machine.gpuDevices.length, guests.maxGpus)
  return scarceKeys({
    ...machine,
    datasets: Object.keys(datasets),
    gpus,
    gpuType: gpus > 0 ? machine.gpuType : undefined,
  })
}
