import { expect, test } from 'vitest'
import { endLocalWorker } from '../../node/runners/local/worker-process.ts'
import { linesOf, only, sharedFederation } from '../support/shared-testnet.ts'

const federation = sharedFederation({ cpus: [2, 2, 2], lostAfter: '10s' })
const home = federation.site(1)
const host = federation.site(2)
const doomed = federation.site(3)

function recordedTasks() {
  const runs = federation.scratch('runs')
  const gate = federation.gate()
  return {
    script: `echo "$PEERBATCH_TASK_INDEX $PEERBATCH_SITE" >> ${runs}; ${gate.wait}`,
    open: gate.open,
    /** The index of each task that started there, as often as it did. */
    startedAt: (...sites: (typeof home)[]) =>
      linesOf(runs)
        .map((line) => line.split(' '))
        .flatMap(([index, name]) => (sites.some((site) => site.name === name) ? Number(index) : []))
        .sort((a, b) => a - b),
  }
}

const upTo = (last: number) => Array.from({ length: last }, (_, at) => at + 1)

test('with whenUnreachable: wait, nothing is rerun, however long the host is silent', async () => {
  const { script, open, startedAt } = recordedTasks()
  const job = await home.submit({ script, array: '1-20', whenUnreachable: 'wait' })
  await job.reaches({ running: 6 })
  await doomed.kill()
  open()
  await expect.poll(async () => (await job.status()).reason).toContain('site-3 is silent, and the job waits for it')
  await home.run({ command: ['true'], array: '1-8', placement: only(home, host) })
  expect(await job.status()).toMatchObject({ state: 'running' })

  await doomed.start()
  expect(await job.ends()).toMatchObject({ reason: null })
  expect(startedAt(home, host, doomed)).toEqual(upTo(20))
})

test('a host that never returns costs only reruns of its own tasks', async () => {
  await home.meet(host, doomed)
  const { script, open, startedAt } = recordedTasks()
  const job = await home.submit({ script, array: '1-40' })
  await job.reaches({ running: 6 })
  await expect.poll(() => startedAt(doomed)).toHaveLength(2)
  await doomed.kill()
  await endLocalWorker(doomed.folder)
  open()

  await job.ends()
  expect(startedAt(home, host)).toEqual(upTo(40))
  const rerun = (await job.tasks()).filter((task) => task.attempts > 1).map((task) => task.index)
  expect(rerun).toEqual(startedAt(doomed))
  expect(await job.history()).toContain('site-3 fell silent')
})
