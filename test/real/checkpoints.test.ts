/** One iterative program is left alone, and is moved in every way. It must come to the same bytes, and repeat little. */

import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, describe, expect, test, vi } from 'vitest'
import { parse } from 'yaml'
import { signalProcess } from '../../node/execution/processes/process-table.ts'
import { runningWorker } from '../../node/runners/local/worker-process.ts'
import { PATIENCE_MS } from '../support/patience.ts'
import { type Job, only, type Site, sharedFederation } from '../support/shared-testnet.ts'
import { useCluster } from './batch-systems/cluster.ts'

const STEP_SECONDS = 0.25
const EVERY_SECONDS = 1
/** Longer than a slice. */
const STEPS = 56

/** A chain of hashes, which knows nothing of signals. */
const chain = (load: string, save: string) => `${load}
step=\${step:-0} hash=\${hash:-seed}
while [ $step -lt ${STEPS} ]; do
  sleep ${STEP_SECONDS}
  step=$((step + 1)); hash=$(echo "$hash $step" | sha256sum)
  ${save}; echo $step
done
echo "$hash" > result`

/** It rewrites two files in place, so a torn pair would change its result. */
const PROGRAM = chain(
  'mkdir -p state; [ ! -e state/step ] || { step=$(cat state/step); hash=$(cat state/hash); }',
  'echo "$hash" > state/hash; echo $step > state/step',
)
/** On a busy machine a batch job says too slowly which files it has open, for two that change so often to be caught at rest. */
const ONE_FILE_PROGRAM = chain(
  '[ ! -e state ] || read -r step hash < state',
  'echo "$step $hash" > next; mv next state',
)

const slurm = useCluster('slurm', 2)
const federation = sharedFederation({ cpus: [1, 1, 1, 2], cloud: true, lostAfter: '10s' })
const [home, drained, killed, hpc] = [1, 2, 3, 4].map((number) => federation.site(number)) as [Site, Site, Site, Site]
const until = <T>(check: () => Promise<T>) => vi.waitUntil(check, { timeout: PATIENCE_MS, interval: 100 })

let alone: Promise<string>

beforeAll(async () => {
  const { cloud } = parse(readFileSync(home.folder.config, 'utf8'))
  await Promise.all([
    home.reconfigure({ cloud: { ...cloud, spot: true } }),
    drained.reconfigure({ isolation: 'bubblewrap' }),
    hpc.reconfigure({ runners: [slurm.runner], isolation: 'bubblewrap', guests: { sites: 'all', maxTime: '15s' } }),
  ])
  await home.meet(drained, killed, hpc)
  alone = home.submit({ script: PROGRAM, placement: only(home) }).then(resultOf)
})

const submit = (spec: object) =>
  home.submit({ script: PROGRAM, checkpoint: { paths: ['state'], every: `${EVERY_SECONDS}s` }, grace: '4s', ...spec })

async function resultOf(job: Job) {
  await job.ends()
  return (await job.outputs()).find(({ path }) => path === 'result')?.sha256 ?? expect.unreachable('no result')
}

const hasCheckpoint = async (job: Job) =>
  (await home.client.call('job.outputs', { jobId: job.id, checkpoint: true })).tasks.length > 0

const stepsOf = async (job: Job, attempt: number) =>
  (await job.log({ attempt })).split('\n').filter(Boolean).map(Number)

/** `reached` is the last step of the first attempt, where its log is lost. */
async function expectResumed(job: Job, { reached = undefined, everySeconds = EVERY_SECONDS } = {}) {
  expect(await resultOf(job)).toEqual(await alone)
  const last = reached ?? (await stepsOf(job, 1)).at(-1) ?? 0
  const [first = 0] = await stepsOf(job, 2)
  expect(first).toBeGreaterThan(1)
  // An interval's steps, the one whose save it waits for, and the one under way.
  expect(last - first + 1).toBeLessThanOrEqual(everySeconds / STEP_SECONDS + 2)
  expect(await hasCheckpoint(job)).toBe(false)
}

describe.concurrent('the result is the same when the task is moved', () => {
  test('by a drain of a sandboxed site, and what was superseded is deleted', async () => {
    const job = await submit({ placement: only(drained) })
    await until(() => hasCheckpoint(job))
    const to = federation.scratch('progress')
    expect(await home.cli('fetch', job.id, '--checkpoint', '--to', to)).toMatchObject({ code: 0 })
    expect(Number(readFileSync(join(to, 'state/step'), 'utf8'))).toBeGreaterThan(0)
    await drained.client.call('site.drain', {})
    await until(async () => (await job.history()).includes('with a new checkpoint: the site was drained'))
    const [{ files = [] } = {}] = (await home.client.call('job.outputs', { jobId: job.id, checkpoint: true })).tasks
    await drained.client.call('site.resume', {})
    await expectResumed(job)
    expect(files).toHaveLength(2)
    await until(async () => files.every(({ sha256 }) => !drained.has(sha256)))
  })

  test('by a killed host', async () => {
    // A step that stalls holds a checkpoint back, which a shorter interval would leave no room for.
    const job = await submit({ checkpoint: { paths: ['state'], every: '4s' }, placement: only(killed) })
    await until(async () => (await hasCheckpoint(job)) && (await stepsOf(job, 1)).length > 22)
    const reached = (await stepsOf(job, 1)).at(-1)
    const worker = runningWorker(killed.folder) ?? expect.unreachable()
    signalProcess(worker, 'SIGKILL')
    await killed.kill()
    await killed.start()
    await expectResumed(job, { reached, everySeconds: 4 })
  })

  test('by a spot interruption', async () => {
    const { cloud } = federation.testnet
    const job = await submit({ placement: only(home), resources: { cpus: 2 }, budgetUsd: 1 })
    await until(() => hasCheckpoint(job))
    const [instance] = (await cloud.state()).instances
    await cloud.interrupt(`${instance?.id}`, 600_000)
    await expectResumed(job)
    expect(await job.history()).toContain('with a new checkpoint: its machine is about to go')
  })

  test('by slices of 15 s, in a sandbox under Slurm', async () => {
    const checkpoint = { paths: ['state'], every: '4s' }
    const job = await submit({ script: ONE_FILE_PROGRAM, checkpoint, placement: only(hpc), resources: { time: '1h' } })
    await expectResumed(job, { everySeconds: 4 })
    expect(await job.history()).toMatch(/with a new checkpoint: its slice of 11.* was over/)
  })

  test('and under Slurm a sandboxed program has its grace to save, though its shell dies of the warning', async () => {
    const program = `trap 'sleep 0.5; echo saved > state; exit' TERM; echo ready; sleep 600 & wait`
    const script = 'if [ -e state ]; then cat state; else sh -c "$PROGRAM"; true; fi'
    const job = await submit({ script, env: { PROGRAM: program }, placement: only(hpc) })
    await job.ends()
    expect(await job.log()).toBe('saved\n')
  })
})
