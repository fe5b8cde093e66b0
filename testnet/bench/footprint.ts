/** What peerbatch costs when little happens: one `peerbatch status`, and nodes with nothing to do. */
import { execFile } from 'node:child_process'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { CLI } from '../site-node.ts'
import { sum } from '../statistics.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure, percentile } from './figures.ts'
import { childrenOf, cpuPercents, peakMB } from './process-use.ts'

const SITES = 12
const RUNS = 21
/** The first walks of the DHT are over by then, and V8 has given back the memory of the start. */
const SETTLE_MS = 20_000
/** Long enough for what a node does once a minute. */
const WATCH_MS = 60_000

export async function measure(bench: Bench): Promise<Figure[]> {
  const { signal } = bench
  const { testnet, home } = await bench.federation({ cpus: Array(SITES).fill(1) })
  const sites = testnet.sites().map((site) => site.entry())
  const { jobId } = await home.call('job.submit', { spec: { command: ['true'] } })
  await sleep(SETTLE_MS, undefined, { signal })
  const pids = sites.map(({ pid }) => pid)
  const withWorkers = pids.map((pid) => [pid, ...childrenOf(pid)])
  const percents = await cpuPercents(withWorkers.flat(), WATCH_MS, signal)
  const idlePercents = withWorkers.map(({ length }) => sum(percents.splice(0, length)))

  const runMs = (...args: string[]): Promise<number> =>
    elapsedMs(() => promisify(execFile)(process.execPath, args, { signal }))
  const bareMs: number[] = []
  const statusMs: number[] = []
  for (let run = 0; run < RUNS; run++) {
    bareMs.push(await runMs('-e', '0'))
    statusMs.push(await runMs(CLI, 'status', jobId, '--dir', sites[0]?.dir ?? ''))
  }
  return [
    { name: 'node -e 0', value: percentile(bareMs, 50), unit: 'ms' },
    { name: 'peerbatch status', value: percentile(statusMs, 50) / percentile(bareMs, 50), unit: '× that', atMost: 4 },
    { name: `the busiest of ${SITES} idle nodes`, value: Math.max(...idlePercents), unit: '% of a core', atMost: 1 },
    { name: 'the largest of them', value: Math.max(...pids.map(peakMB)), unit: 'MB' },
  ]
}
