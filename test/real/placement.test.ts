import { beforeAll, expect, test } from 'vitest'
import { linesOf, only, sharedFederation } from '../support/shared-testnet.ts'

const federation = sharedFederation({ cpus: [1, 4, 4] })
const home = federation.site(1)
const big = federation.site(2)
const gpu = federation.site(3)

beforeAll(async () => {
  await Promise.all([
    big.reconfigure({ runners: [{ kind: 'local', cpus: 4, memory: '4000G', gpus: 1 }], labels: { python: '3.12' } }),
    gpu.reconfigure({
      runners: [{ kind: 'local', cpus: 4, memory: '1G', gpus: ['5', '7'], gpuType: 'a100' }],
      guests: { sites: 'all', maxGpus: 4 },
    }),
  ])
  await Promise.all([home.meet(big, gpu), big.meet(gpu)])
})

test.each([
  ['a label', { requires: { labels: { python: '3.12' } } }, 'site-2'],
  ['memory', { resources: { memory: '3000G' } }, 'site-2'],
  ['a type of GPU', { resources: { gpus: 1, gpuType: 'a100' } }, 'site-3'],
  ['CPUs, and exclude a site', { resources: { cpus: 2 }, placement: { excludeSites: ['site-2'] } }, 'site-3'],
])('tasks that need %s run only where they can', async (_, needs, name) => {
  const job = await home.run({ command: ['true'], array: '1-4', ...needs })
  expect(await job.status()).toMatchObject({ sites: [{ name, succeeded: 4 }] })
})

test.each([
  [{ requires: { os: 'plan9' } }, 'site-2 does not run plan9'],
  [{ requires: { arch: 'vax' } }, 'site-2 is not vax'],
  [{ resources: { gpus: 3 } }, 'site-3 has no machine with 3 GPUs'],
  [{ resources: { gpus: 1 }, placement: { sites: ['site-2'] } }, 'site-2 lends no GPU'],
])('%j stays pending, and says why', async (needs, why) => {
  const job = await home.submit({ command: ['true'], ...needs })
  await expect.poll(() => job.tasks()).toMatchObject([{ state: 'pending', reason: expect.stringContaining(why) }])
  await job.cancel()
})

test('tasks that run together get different GPUs, and one more waits for a free one', async () => {
  const gate = federation.gate()
  const seen = federation.scratch('devices')
  const script = `echo "$CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER" >> ${seen}; ${gate.wait}`
  const job = await home.submit({ script, array: '1-3', resources: { gpus: 1 } })
  await job.reaches({ running: 2, queued: 1 })
  await expect.poll(() => linesOf(seen).sort()).toEqual(['5 PCI_BUS_ID', '7 PCI_BUS_ID'])
  gate.open()
  await job.ends()
})

test('a queued task moves to a site that came free early', async () => {
  const [long, early] = [federation.gate(), federation.gate()]
  const hold = (site: typeof big, script: string, time: string) =>
    site.submit({ script, resources: { cpus: 4, time }, placement: only(site) })
  const holders = await Promise.all([hold(big, long.wait, '1h'), hold(gpu, early.wait, '10h')])
  for (const holder of holders) await holder.reaches({ running: 1 })

  const job = await home.submit({ command: ['true'], resources: { cpus: 4, time: '1m' } })
  await expect.poll(() => job.tasks()).toMatchObject([{ state: 'queued', site: 'site-2' }])
  // If site-2 answered late, the task came there by way of site-3.
  const timeline = () => home.client.call('job.timeline', { jobId: job.id })
  const explain = () => home.client.call('task.explain', { jobId: job.id })
  const before = { timeline: await timeline(), explained: await explain() }
  early.open()
  await job.ends()
  expect(await job.tasks()).toMatchObject([{ site: 'site-3', attempts: 1 }])
  expect(await job.history()).toContain('moved 1 task from site-2 to site-3')
  expect(await timeline()).toMatchObject({
    moves: [...before.timeline.moves, { from: 'site-2', to: 'site-3', tasks: 1 }],
    runs: [{ site: 'site-3', state: 'succeeded' }],
  })
  expect(await explain()).toMatchObject({
    moves: before.explained.moves + 1,
    events: expect.arrayContaining([expect.objectContaining({ type: 'moved' })]),
  })
  long.open()
  for (const holder of holders) await holder.ends()
})

test('a host that fails everything is set aside', async () => {
  const script = 'test "$PEERBATCH_SITE" != site-3 && sleep 0.1'
  const job = await home.run({ script, array: '1-60', retries: 3 })
  expect(await job.history()).toContain('site-3 is set aside')
  const wasted = (await job.tasks()).reduce((sum, task) => sum + task.attempts - 1, 0)
  expect(wasted).toBeLessThan(30)
})

test('a site lends only as it is told, and pending work is placed once one fits', async () => {
  await gpu.reconfigure({ guests: { sites: ['site-2'] } })
  const gate = federation.gate()
  const job = await home.submit({ script: gate.wait, array: '1-3', placement: only(gpu) })
  await expect.poll(async () => (await job.status()).reason).toContain('site-3 does not lend to site-1')
  await big.run({ command: ['true'], placement: only(gpu) })

  await gpu.reconfigure({ guests: { sites: 'all', maxCpus: 2 } })
  await job.reaches({ running: 2, queued: 1 })
  await gpu.run({ command: ['true'], resources: { cpus: 2 }, placement: only(gpu) })
  expect(await job.status()).toMatchObject({ reason: null, counts: { running: 2, queued: 1 } })
  gate.open()
  await job.ends()
})
