/** A large input goes to a peer for several tasks, while small jobs are placed there. Then many small inputs do. */
import { setTimeout as sleep } from 'node:timers/promises'
import type { Client, StoredFile } from '../../node/app/client/index.ts'
import type { SiteNode } from '../site-node.ts'
import { percentile } from '../statistics.ts'
import { bareNoiseMs } from './bare-noise.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure } from './figures.ts'
import { AT_PEER, deliver, MB, upload } from './inputs.ts'
import { bytesRead, peakMB } from './process-use.ts'

/** The first shows how much memory any transfer takes. */
const FIRST_BYTES = 200 * MB
const LARGE_BYTES = 2_000 * MB
const TASKS = 3
const SMALL_FILES = 2_000
const SMALL_BYTES = 4_000
const BETWEEN_JOBS_MS = 250

export async function measure(bench: Bench): Promise<Figure[]> {
  // The spare slot is for a small job that comes just as the input has arrived.
  const { testnet, home, pids } = await bench.federation({ cpus: [1, TASKS + 1] })
  const [homePid = 0] = pids
  const peer = testnet.sites()[1] as SiteNode
  const dir = bench.folder()

  await (await deliver(bench, { home, peer }, [await upload(home, dir, FIRST_BYTES)], 1)).done
  const firstMB = pids.map(peakMB)
  const large = await upload(home, dir, LARGE_BYTES)
  // Half of the bare stream goes before the input and half after, as a machine's speed drifts.
  const bareBeforeMs = await bareNoiseMs(LARGE_BYTES / 2)
  const readBefore = bytesRead(homePid)
  const submittedMs = performance.now()
  const arriving = deliver(bench, { home, peer }, [large], TASKS)
  const [{ ms, done }, jobsMs] = await Promise.all([arriving, smallJobsMs(bench, home, dir, arriving)])
  await done
  const doneMs = performance.now() - submittedMs
  const bareMs = bareBeforeMs + (await bareNoiseMs(LARGE_BYTES / 2))
  const copies = (bytesRead(homePid) - readBefore) / LARGE_BYTES
  const growth = Math.max(...pids.map((pid, at) => peakMB(pid) / (firstMB[at] ?? 0)))

  const small: StoredFile[] = []
  while (small.length < SMALL_FILES) small.push(await upload(home, dir, SMALL_BYTES))
  const many = await deliver(bench, { home, peer }, small, 1)
  await many.done
  return [
    { name: 'a bare Noise stream', value: LARGE_BYTES / 1000 / bareMs, unit: 'MB/s' },
    { name: 'a 2 GB input', value: bareMs / ms, unit: '× that speed', atLeast: 0.5 },
    { name: 'peak memory', value: growth, unit: '× that after 200 MB', atMost: 1.2 },
    { name: `sent, for ${TASKS} tasks`, value: copies, unit: 'times', atMost: 1.01 },
    { name: 'until each has had its copy, and run', value: doneMs / ms, unit: '× the transfer' },
    { name: 'small jobs at the peer meanwhile', value: jobsMs.length, unit: 'jobs', atLeast: 2 },
    { name: 'their median time', value: percentile(jobsMs, 50), unit: 'ms' },
    { name: 'the slowest', value: Math.max(...jobsMs) / ms, unit: '× the transfer', atMost: 0.2 },
    { name: 'inputs of 4 kB', value: (1000 * SMALL_FILES) / many.ms, unit: 'a second' },
  ]
}

async function smallJobsMs(bench: Bench, home: Client, dir: string, until: Promise<unknown>): Promise<number[]> {
  const timesMs: number[] = []
  const isOver = until.then(() => true)
  while (!(await Promise.race([isOver, sleep(BETWEEN_JOBS_MS, false)]))) {
    const { sha256 } = await upload(home, dir, SMALL_BYTES)
    timesMs.push(await elapsedMs(() => bench.complete(home, { ...AT_PEER, inputs: [{ path: 'small', sha256 }] })))
  }
  return timesMs
}
