import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { useCluster } from './cluster.ts'
import { keepsTheBatchContract, needing, prefixThat } from './contract.ts'
import { TestBatchRunner } from './test-runner.ts'

const cluster = useCluster('gridengine')

keepsTheBatchContract(cluster)

test('memory is asked for by slot, a job that no queue takes is refused, and a time limit shows without qacct', async () => {
  // The setup keeps the wrapper from starting its own timer, so Grid Engine has to end the job.
  const runner = { ...prefixThat(cluster, '[ $1 != qacct ] || exit 1'), setup: '[ $NSLOTS = 2 ] || sleep 1000' }
  const site = await new TestBatchRunner(cluster, { runner }).start()
  const [sized, unbounded, refused, overdue] = await Promise.all([
    site.run({ script: 'ulimit -v', ...needing({ cpus: 2, memoryMiB: 1024 }) }),
    site.run({
      script: 'ulimit -v',
      ...needing({ cpus: 2, memoryMiB: 2 }),
      batch: { system: 'gridengine', options: ['-l', 'mem_free=1M'] },
    }),
    site.run({ command: ['true'], batch: { system: 'gridengine', options: ['-R', 'y'] }, ...needing({ cpus: 99 }) }),
    site.run({ command: ['true'], timeSeconds: 8 }),
  ])
  expect(site.text(sized.stdout)).toBe(`${1024 * 1024}\n`)
  expect(site.text(unbounded.stdout)).toBe('unlimited\n')
  expect(refused).toMatchObject({
    result: 'failed',
    reason: expect.stringMatching(/^cannot start: Grid Engine refused the job/),
  })
  expect(overdue).toMatchObject({ result: 'failed', reason: 'time limit of 8s reached' })
})

test('a job gets a parallel environment that can serve it, and is refused if there is none', async () => {
  const threads = await cluster.run('qconf', '-sp', 'threads')
  const file = join(cluster.shared, 'environment')
  for (const name of ['a-closed', 'b-small']) {
    writeFileSync(file, threads.replace('threads', name).replace(/^slots.*/m, 'slots 2'))
    await cluster.run('qconf', '-Ap', file)
  }
  await cluster.run('qconf', '-aattr', 'queue', 'pe_list', 'b-small', 'main')
  // With a measured resource, Grid Engine accepts any job and lets it wait.
  const site = await new TestBatchRunner(cluster, { runner: { memoryResource: 'mem_free' } }).start()
  const [small, large, huge] = await Promise.all(
    [2, 4, 99].map((cpus) => site.run({ script: 'echo $PE', ...needing({ cpus, memoryMiB: 99 }) })),
  )
  expect([site.text(small.stdout), site.text(large.stdout)]).toEqual(['b-small\n', 'threads\n'])
  expect(huge).toMatchObject({
    result: 'fault',
    reason: expect.stringContaining('99 CPUs need a parallel environment'),
  })
})
