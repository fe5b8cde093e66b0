/**
 * What Prometheus reads. Any user's token may, so these are totals: no label names a user, a job or another site.
 * Each scrape reads the site afresh, so that no figure is kept twice and none starts again with the node.
 */

import { Counter, collectDefaultMetrics, Gauge, Registry } from 'prom-client'
import { UsageKind } from '../../../protocols/rpc/usage.ts'
import { State } from '../../../protocols/rpc.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { VERSION } from '../../base/version.ts'
import type { Overlay } from '../../net/overlay/overlay.ts'
import type { Driver } from '../../site/driver.ts'
import type { Storage } from '../../site/storage.ts'

export interface MetricComponents {
  config: Pick<SiteConfig, 'name' | 'cloud'>
  driver: Pick<Driver, 'core'>
  overlay: Pick<Overlay, 'peers'>
  storage: Pick<Storage, 'blobs' | 'usage' | 'workload'>
  isHealthy: boolean
  warnings(): string[]
}

export type Scrape = () => Promise<{ type: string; text: string }>

type Labels = Record<string, string>
type Sample = [value: number, labels?: Labels]

interface Family {
  /** After `peerbatch_`. One that ends in `_total` is a counter. */
  name: string
  help: string
  samples: Sample[]
}

const UNFINISHED: State[] = ['pending', 'queued', 'running']
const HELD = ['home', 'guest'].flatMap((origin) => ['queued', 'running'].map((state) => ({ origin, state })))

/** Starts to measure the process, and returns what answers a scrape. */
export function metricsOf(site: MetricComponents): Scrape {
  const ofProcess = new Registry()
  collectDefaultMetrics({ register: ofProcess, eventLoopMonitoringPrecision: 100 })
  return async () => {
    const registry = Registry.merge([ofProcess])
    for (const family of [...ofNode(site), ...ofWork(site), ...ofUsage(site), ...ofCloud(site)]) add(registry, family)
    return { type: registry.contentType, text: await registry.metrics() }
  }
}

function add(registry: Registry, { name, help, samples }: Family): void {
  if (samples.length === 0) return
  const labelNames = Object.keys(samples[0]?.[1] ?? {})
  const options = { name: `peerbatch_${name}`, help, labelNames, registers: [registry] }
  const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options)
  for (const [value, labels = {}] of samples) metric.inc(labels, value)
}

/** Every series is there from the start, at 0, as an alerting rule does not fire on one that is absent. */
function sums<Row extends object>(series: Labels[], rows: Row[], of: (row: Row) => number): Sample[] {
  return series.map((labels) => {
    const matches = (row: Row): boolean => Object.entries(labels).every(([key, is]) => row[key as keyof Row] === is)
    return [rows.filter(matches).reduce((sum, row) => sum + of(row), 0), labels]
  })
}

function ofNode(site: MetricComponents): Family[] {
  const peers = site.overlay.peers()
  const { usedBytes, freeBytes, quotaBytes } = site.storage.blobs.usage()
  return [
    { name: 'info', help: 'The site and its release.', samples: [[1, { site: site.config.name, version: VERSION }]] },
    { name: 'healthy', help: 'Whether /health answers 200.', samples: [[Number(site.isHealthy)]] },
    { name: 'warnings', help: 'Warnings, which `peerbatch doctor` shows.', samples: [[site.warnings().length]] },
    { name: 'lending', help: 'Whether the site takes guests.', samples: [[Number(site.driver.core.lends)]] },
    { name: 'peers_known', help: 'Other sites that this one knows.', samples: [[peers.length]] },
    {
      name: 'peers_connected',
      help: 'Other sites that this one is connected to.',
      samples: [[peers.filter(({ connected }) => connected).length]],
    },
    { name: 'storage_used_bytes', help: 'Stored inputs, outputs and logs.', samples: [[usedBytes]] },
    { name: 'storage_free_bytes', help: "Room on the site's disk.", samples: [[freeBytes]] },
    { name: 'storage_quota_bytes', help: 'storage.quota, if set.', samples: quotaBytes === null ? [] : [[quotaBytes]] },
  ]
}

function ofWork({ storage }: MetricComponents): Family[] {
  const { jobs, tasks, attempts } = storage.workload()
  const byState = (states: State[]): Labels[] => states.map((state) => ({ state }))
  const count = (row: { count: number }): number => row.count
  return [
    { name: 'jobs', help: "This site's unfinished jobs.", samples: sums(byState(UNFINISHED), jobs, count) },
    { name: 'tasks', help: 'Their tasks, wherever they run.', samples: sums(byState(State.options), tasks, count) },
    { name: 'attempts', help: 'Attempts that this site holds.', samples: sums(HELD, attempts, count) },
    { name: 'attempt_cpus', help: 'The CPUs that they ask for.', samples: sums(HELD, attempts, (row) => row.cpus) },
  ]
}

function ofUsage({ storage }: MetricComponents): Family[] {
  const rows = storage.usage.rows({})
  const kinds = UsageKind.options.map((kind) => ({ kind }))
  return [
    { name: 'ended_attempts_total', help: 'Attempts that ran.', samples: sums(kinds, rows, (row) => row.attempts) },
    { name: 'cpu_seconds_total', help: 'Their CPU time.', samples: sums(kinds, rows, (row) => row.cpuHours * 3600) },
    { name: 'gpu_seconds_total', help: 'Their GPU time.', samples: sums(kinds, rows, (row) => row.gpuHours * 3600) },
  ]
}

function ofCloud({ config, driver }: MetricComponents): Family[] {
  if (!config.cloud) return []
  const { instances, spentUsd, committedUsd, monthlyBudgetUsd, paused } = driver.core.cloud()
  return [
    { name: 'cloud_instances', help: 'Instances that have not ended.', samples: [[instances.length]] },
    { name: 'cloud_spent_usd', help: 'Spent this month.', samples: [[spentUsd]] },
    { name: 'cloud_committed_usd', help: 'Prepaid leases, beyond what is spent.', samples: [[committedUsd]] },
    { name: 'cloud_budget_usd', help: 'cloud.monthlyBudgetUsd.', samples: [[monthlyBudgetUsd]] },
    { name: 'cloud_paused', help: 'Whether launches are paused.', samples: [[Number(paused !== null)]] },
  ]
}
