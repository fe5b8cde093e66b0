/** What peerbatch costs when little happens: one `peerbatch status`, and nodes with nothing to do. */
import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { CLI } from '../site-node.ts'
import { percentile, sum } from '../statistics.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure } from './figures.ts'
import { childrenOf, cpuPercents, peakMB } from './process-use.ts'

const SITES = 12
const RUNS = 21
/** The first walks of the DHT are over by then. */
const SETTLE_MS = 20_000
/** Some time in its first minutes a node has bursts of work that do not come again, and would weigh on a short watch. */
const WATCH_MS = 300_000
const MINUTE_MS = 60_000

export async function measure(bench: Bench): Promise<Figure[]> {
  const { signal } = bench
  const { testnet, home, pids } = await bench.federation({ cpus: Array(SITES).fill(1) })
  const { jobId } = await home.call('job.submit', { spec: { command: ['true'] } })
  await sleep(SETTLE_MS, undefined, { signal })
  const withWorkers = pids.map((pid) => [pid, ...childrenOf(pid)])
  const busiest = async (forMs: number): Promise<number> => {
    const percents = await cpuPercents(withWorkers.flat(), forMs, signal)
    return Math.max(...withWorkers.map(({ length }) => sum(percents.splice(0, length))))
  }
  const [idle, atFirst] = await Promise.all([busiest(WATCH_MS), busiest(MINUTE_MS)])

  const runMs = (...args: string[]): Promise<number> =>
    elapsedMs(() => promisify(execFile)(process.execPath, args, { signal }))
  const bareMs: number[] = []
  const statusMs: number[] = []
  for (let run = 0; run < RUNS; run++) {
    bareMs.push(await runMs('-e', '0'))
    statusMs.push(await runMs(CLI, 'status', jobId, '--dir', join(testnet.dir, 'site-1')))
  }
  return [
    { name: 'node -e 0', value: percentile(bareMs, 50), unit: 'ms' },
    { name: 'peerbatch status', value: percentile(statusMs, 50) / percentile(bareMs, 50), unit: '× that', atMost: 4 },
    { name: `the busiest of ${SITES} idle nodes`, value: idle, unit: '% of a core', atMost: 1 },
    { name: 'the busiest in the first minute', value: atFirst, unit: '% of a core' },
    { name: 'the largest of them', value: Math.max(...pids.map(peakMB)), unit: 'MB' },
  ]
}
