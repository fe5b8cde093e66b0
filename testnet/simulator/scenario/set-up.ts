/** What a scenario's sites are told: their policy, and what the cloud offers. */
import type { Catalog } from '../../../protocols/cloud.ts'
import type { Settings } from '../../../src/context/settings.ts'
import { PAPER_BURST } from '../../../src/policy/burst/paper-planner.ts'
import { DEFAULT_CASA } from '../../../src/policy/casa/default-policy.ts'
import { defaultBags, type Mapping, paperBags } from '../../../src/policy/objectives/mappings.ts'
import type { Policy } from '../../../src/policy/policy.ts'
import { DEFAULT_SETTINGS } from '../defaults.ts'
import type { ScenarioCloud } from './schema.ts'

export interface PlayOptions {
  policy: 'default' | 'paper'
  mapping: Mapping
  seed: number
}

export function settingsFor(options: PlayOptions, cloud: ScenarioCloud | undefined): Settings {
  return {
    ...DEFAULT_SETTINGS,
    ...policyFor(options, cloud),
    lostAfterMs: Infinity,
    cloud: cloud && {
      monthlyBudgetUsd: Infinity,
      userBudgetUsd: () => Infinity,
      monthOf: () => '',
      maxInstances: cloud.maxInstances,
      burstAfterMs: 1000 * cloud.burstAfter,
      idleMs: 10_000,
      bootMs: 1000 * cloud.boot,
      labels: {},
    },
  }
}

/** Each paper is about one thing, and `paper` changes only that: with a cloud the planner, and without one the mapping. */
function policyFor({ policy, mapping }: PlayOptions, cloud: ScenarioCloud | undefined): Partial<Policy> {
  if (policy === 'default') return { bags: defaultBags(mapping) }
  // InterS looks every minute, and the watchdog as often as it lets tasks wait.
  if (cloud)
    return {
      bags: defaultBags(mapping),
      burst: { ...PAPER_BURST, everyMs: 1000 * Math.min(60, cloud.burstAfter) },
    }
  // GridWay has no CASA, so sites only say which slots are free, and never move work themselves.
  return { bags: paperBags(mapping), casa: { ...DEFAULT_CASA, informs: 'never' } }
}

export function catalogOf({ types, billingPeriod }: ScenarioCloud): Catalog {
  return {
    types: types.map(({ name, cpus, memory, usdPerHour, spotUsdPerHour, speed }) => ({
      name,
      cpus,
      memoryMiB: memory,
      diskMiB: 2 ** 20,
      gpus: 0,
      arch: 'x64',
      speed,
      usdPerHour,
      spotUsdPerHour,
    })),
    zones: { public: ['a', 'b', 'c'], private: [] },
    billing: { periodSeconds: billingPeriod, minimumSeconds: 60 },
  }
}
