/** A node runs 100,000 no-op tasks of a million, is killed, starts again on them, and cancels the rest. */
import { setTimeout as sleep } from 'node:timers/promises'
import type { Client, JobStatus } from '../../node/app/client/index.ts'
import { ActionError } from '../../node/base/errors.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure } from './figures.ts'
import { peakMB } from './process-use.ts'

const MILLION = { command: ['true'], array: '1-1000000' }
/** How many tasks have finished at the two points that are compared, and over how many before each the time is taken. */
const EARLY = 10_000
const LATE = 100_000
const STRETCH = 5_000
const POLL_MS = 100

export async function measure(bench: Bench): Promise<Figure[]> {
  const { testnet, home, pids } = await bench.federation({ cpus: [2] })
  const [pid = 0] = pids
  const submittedMs = performance.now()
  const { jobId } = await home.call('job.submit', { spec: MILLION })
  const acceptMs = performance.now() - submittedMs
  const earlyMs = await msPerTask(bench, home, jobId, EARLY)
  const earlyMB = peakMB(pid)
  const lateMs = await msPerTask(bench, home, jobId, LATE)
  const lateMB = peakMB(pid)
  process.kill(pid, 'SIGKILL')
  const killedMs = performance.now()
  const restarted = await testnet.start('site-1')
  await home.call('job.get', { jobId })
  const restartMs = performance.now() - killedMs
  const cancelMs = await elapsedMs(async () => {
    await home.call('job.cancel', { jobId })
    const { state } = await home.call('job.wait', { jobId })
    if (state !== 'cancelled') throw new ActionError(`the benchmark's job is ${state} after its cancel`)
  })
  const mostMB = Math.max(lateMB, peakMB(restarted.pid))
  return [
    { name: 'a million tasks accepted in', value: acceptMs, unit: 'ms', atMost: 1_000 },
    { name: 'cancelled in', value: cancelMs, unit: 'ms', atMost: 2_000 },
    { name: "the node's peak memory", value: mostMB, unit: 'MB', atMost: 300 },
    { name: 'time per task at 10,000', value: earlyMs, unit: 'ms' },
    { name: 'time per task at 100,000', value: lateMs / earlyMs, unit: '× that', atMost: 1.2 },
    { name: 'peak memory at 10,000', value: earlyMB, unit: 'MB' },
    { name: 'peak memory at 100,000', value: lateMB / earlyMB, unit: '× that', atMost: 1.2 },
    { name: 'restart after a kill', value: restartMs, unit: 'ms', atMost: 3_000 },
  ]
}

async function msPerTask(bench: Bench, home: Client, jobId: string, upTo: number): Promise<number> {
  const reach = async (count: number): Promise<JobStatus['counts']> => {
    for (; ; await sleep(POLL_MS, undefined, { signal: bench.signal })) {
      const { counts, reason } = await home.call('job.get', { jobId })
      if (counts.failed > 0) throw new ActionError(`a task of the benchmark failed: ${reason}`)
      if (counts.succeeded >= count) return counts
    }
  }
  const first = await reach(upTo - STRETCH)
  const startedMs = performance.now()
  const last = await reach(upTo)
  return (performance.now() - startedMs) / (last.succeeded - first.succeeded)
}
