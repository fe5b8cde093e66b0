/** Sixteen clients submit separate jobs, each waiting for its answer. The jobs then wait behind those that run. */
import { closeSync, fdatasyncSync, openSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import pMap from 'p-map'
import type { Client } from '../../node/app/client/index.ts'
import type { JobSpecInput } from '../../protocols/job-spec.ts'
import { messagesWhileWaiting } from '../simulator/many-sites.ts'
import { percentile } from '../statistics.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure, perSecond } from './figures.ts'
import { cpuMs, cpuPercents } from './process-use.ts'

const CLIENTS = 16
const JOBS = 10_000
const QUERIES = 2_000
const SYNCS = 500
const WATCH_MS = 3_000

export async function measure(bench: Bench): Promise<Figure[]> {
  const figures: Figure[] = [{ name: 'appends, each synced', value: await syncsPerSecond(bench), unit: 'a second' }]
  for (const [where, cpus] of Object.entries({ alone: [2], 'with two peers': [2, 2, 2] })) {
    for (const figure of await flood(bench, cpus)) figures.push({ ...figure, name: `${where}: ${figure.name}` })
    await bench.clear()
  }
  return [
    ...figures,
    { ...traffic('that wait in queues', () => ({})), atMost: 100 },
    { ...traffic('that no site can run', () => ({ resources: { cpus: 99 } })), atMost: 100 },
    traffic('that all differ, and wait', (job) => ({ resources: { memory: `${1 + job}M` } })),
    traffic('that all differ, and none can run', (job) => ({ resources: { cpus: 99 + job } })),
  ]
}

/** Counted in the simulator, which sees every message. */
function traffic(which: string, specOf: (job: number) => Partial<JobSpecInput>): Figure {
  return { name: `messages for jobs ${which}`, value: messagesWhileWaiting(JOBS, specOf), unit: 'a minute' }
}

async function flood(bench: Bench, cpus: number[]): Promise<Figure[]> {
  const { home, pids } = await bench.federation({ cpus })
  const [pid = 0] = pids
  const jobIds: string[] = []
  const cpuBeforeMs = cpuMs(pid)
  const submitRate = await perSecond(JOBS, () =>
    shareOut(JOBS, async (at) => {
      bench.signal.throwIfAborted()
      const spec = { command: ['sleep', 3_600 + at] }
      jobIds.push((await home.call('job.submit', { spec })).jobId)
    }),
  )
  const cpuPerJobMs = (cpuMs(pid) - cpuBeforeMs) / JOBS
  const getMs = await queryTimesMs(home, jobIds)
  const waitingPercents = await cpuPercents(pids, WATCH_MS, bench.signal)
  return [
    { name: 'job.submit', value: submitRate, unit: 'a second', atLeast: 1_000 },
    { name: "the node's CPU for each", value: cpuPerJobMs, unit: 'ms' },
    { name: 'job.get, 99th percentile', value: percentile(getMs, 99), unit: 'ms', atMost: 50 },
    { name: 'the busiest node while they wait', value: Math.max(...waitingPercents), unit: '% of a core' },
  ]
}

async function queryTimesMs(home: Client, jobIds: string[]): Promise<number[]> {
  const timesMs: number[] = []
  await shareOut(QUERIES, async (at) => {
    const jobId = jobIds[Math.floor((at * jobIds.length) / QUERIES)] as string
    timesMs.push(await elapsedMs(() => home.call('job.get', { jobId })))
  })
  return timesMs
}

function shareOut(count: number, call: (at: number) => Promise<void>): Promise<unknown> {
  return pMap(Array(count).keys(), call, { concurrency: CLIENTS })
}

/** What a server could accept if it synced for each job, and did nothing else. */
function syncsPerSecond(bench: Bench): Promise<number> {
  const file = openSync(join(bench.folder(), 'log'), 'a')
  bench.defer(() => closeSync(file))
  return perSecond(SYNCS, async () => {
    for (let done = 0; done < SYNCS; done++) {
      writeSync(file, Buffer.alloc(1_000))
      fdatasyncSync(file)
    }
  })
}
