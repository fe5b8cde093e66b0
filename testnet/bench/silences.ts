/** How long a node leaves its callers without an answer while it removes many files, or retries many tasks. */
import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Client } from '../../node/app/client/index.ts'
import { ActionError } from '../../node/base/errors.ts'
import type { SiteNode } from '../site-node.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure } from './figures.ts'
import { AT_PEER } from './inputs.ts'

const OUTPUTS = 20_000
const TASKS = 100_000
const TARGET_MS = 250
const ASK_EVERY_MS = 5
const LOOK_EVERY_MS = 500

export async function measure(bench: Bench): Promise<Figure[]> {
  return [...(await removing(bench)), ...(await retrying(bench))]
}

export async function removing(bench: Bench): Promise<Figure[]> {
  const { testnet, home } = await bench.federation({ cpus: [1, 1] })
  const [homeNode, hostNode] = testnet.sites() as [SiteNode, SiteNode]
  const command = ['sh', '-c', `mkdir out; for n in $(seq ${OUTPUTS}); do echo $n > out/$n; done`]
  const { jobId } = await home.call('job.submit', { spec: { ...AT_PEER, command, outputs: ['out'] } })
  // The host removes its copies as soon as the home has them.
  await untilBlobs(bench, homeNode, (count) => count > OUTPUTS / 2)
  const atHostMs = await longestSilenceMs(new Client(hostNode.entry()), async () => {
    await awaitState(bench, home, jobId, 'succeeded')
    await untilBlobs(bench, hostNode, (count) => count === 0)
  })
  const atHomeMs = await longestSilenceMs(home, async () => {
    await home.call('job.delete', { jobId })
    await untilBlobs(bench, homeNode, (count) => count === 0)
  })
  await bench.clear()
  return [
    { name: 'longest silence: a host removes 20,000 outputs', value: atHostMs, unit: 'ms', atMost: TARGET_MS },
    { name: '  their home deletes them', value: atHomeMs, unit: 'ms', atMost: TARGET_MS },
  ]
}

export async function retrying(bench: Bench): Promise<Figure[]> {
  const { home } = await bench.federation({ cpus: [2] })
  const { jobId } = await home.call('job.submit', { spec: { command: ['false'], array: `1-${TASKS}`, retries: 0 } })
  await awaitState(bench, home, jobId, 'failed')
  const silenceMs = await longestSilenceMs(home, async () => {
    const { retried } = await home.call('job.retry', { jobId })
    if (retried !== TASKS) throw new ActionError(`the benchmark retried ${retried} tasks, and not ${TASKS}`)
    await sleep(2 * LOOK_EVERY_MS)
  })
  return [{ name: '  a home retries 100,000 tasks', value: silenceMs, unit: 'ms', atMost: TARGET_MS }]
}

async function longestSilenceMs(node: Client, work: () => Promise<void>): Promise<number> {
  const isOver = work().then(() => true)
  isOver.catch(() => {})
  let longestMs = 0
  do longestMs = Math.max(longestMs, await elapsedMs(() => node.call('peer.list', {})))
  while (!(await Promise.race([isOver, sleep(ASK_EVERY_MS, false)])))
  return longestMs
}

async function awaitState(bench: Bench, home: Client, jobId: string, wanted: string): Promise<void> {
  const { state } = await home.call('job.wait', { jobId, timeoutSeconds: 3_600 }, { signal: bench.signal })
  if (state !== wanted) throw new ActionError(`the benchmark's job ${jobId} is ${state}, and not ${wanted}`)
}

/** Off this process's thread, which would otherwise add to the silence that it measures. */
async function untilBlobs(bench: Bench, { folder }: SiteNode, holds: (count: number) => boolean): Promise<void> {
  for (; ; await sleep(LOOK_EVERY_MS, undefined, { signal: bench.signal })) {
    const folders = (await readdir(folder.blobs)).filter((name) => name.length === 2)
    const names = await Promise.all(folders.map((name) => readdir(join(folder.blobs, name))))
    if (holds(names.flat().length)) return
  }
}
