import { expect, test } from 'vitest'
import { GATE } from '../../node/runners/contract.ts'
import { useCluster } from './cluster.ts'
import { counted, keepsTheBatchContract } from './contract.ts'
import { TestBatchRunner } from './test-runner.ts'

const cluster = useCluster('htcondor')

keepsTheBatchContract(cluster)

test('an evicted task is not started again, and HTCondor itself ends a job at its time limit', async () => {
  // The setup keeps the wrapper from starting its own timer.
  const setup = 'grep -q PeerbatchSeconds "$_CONDOR_JOB_AD" && { sleep 1000 & wait; exit; }; true'
  const site = await new TestBatchRunner(cluster, { runner: { setup } }).start()
  const overdue = site.run({ command: ['true'], timeSeconds: 5 })
  const evicted = site.launch({ script: `trap 'exit 0' TERM; ${counted('once').script}; ${GATE}` })
  await expect.poll(() => site.lines('runs')).toEqual(['once'])
  await cluster.run('condor_vacate_job', (await site.jobs(evicted))[0].id)
  expect(await site.ended(evicted)).toMatchObject({ result: 'fault', reason: 'HTCondor evicted the job' })
  expect(await overdue).toMatchObject({ result: 'failed', reason: 'time limit of 5s reached' })
  await expect.poll(() => site.jobs('peerbatch')).toEqual([])
  expect(site.lines('runs')).toEqual(['once'])
})

test.each(['FILESYSTEM_DOMAIN', 'UID_DOMAIN'])('a pool whose hosts have another %s is not used', async (setting) => {
  const submitPrefix = [...cluster.runner.submitPrefix, 'env', `_CONDOR_${setting}=elsewhere.example`]
  const site = await new TestBatchRunner(cluster, { runner: { submitPrefix } }).start()
  expect([site.machine, site.runner.warnings()]).toEqual([
    undefined,
    [expect.stringMatching(/no slot can run this site's jobs: .* and this machine has .*elsewhere.example/)],
  ])
})
