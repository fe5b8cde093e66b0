/** Turns and draining on real nodes. `test/src/turns.test.ts` has the finer cases, in virtual time. */
import { writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { Client } from '../../node/app/client/index.ts'
import { Sql } from '../../node/store/sql.ts'
import { linesOf, only, sharedFederation } from '../support/shared-testnet.ts'

const federation = sharedFederation({ cpus: [1, 1] })
const [home, host] = [federation.site(1), federation.site(2)]

test("while one user's sweep fills the federation, another's job starts with the next free slot", async () => {
  const clientOf = async (name) => new Client({ url: home.url, ...(await home.client.call('user.add', { name })) })
  const [ada, bob] = [await clientOf('ada'), await clientOf('bob')]
  const [starts, slot] = [federation.scratch('starts'), federation.scratch('slot')]
  const script = `echo sweep >> ${starts}; until rm "${slot}.$PEERBATCH_SITE" 2> /dev/null; do sleep 0.05; done`
  const sweep = await ada.call('job.submit', { spec: { script, array: '1-100000' } })
  await expect.poll(() => linesOf(starts)).toHaveLength(2)
  await expect.poll(() => ada.call('job.get', { jobId: sweep.jobId })).toMatchObject({ counts: { queued: 2 } })

  const { jobId } = await bob.call('job.submit', { spec: { script: `echo small >> ${starts}` } })
  const task = async () => (await bob.call('job.tasks', { jobId })).tasks[0]
  await expect.poll(task).toMatchObject({ state: 'queued' })
  writeFileSync(`${slot}.${(await task()).site}`, '')
  await expect.poll(() => linesOf(starts)[2]).toBe('small')
  await ada.call('job.cancel', { jobId: sweep.jobId })
})

test('the numbers that stand for a user and a project at peers differ from home to home', async () => {
  const shapeOf = async (from, to) => {
    const cy = new Client({
      url: from.url,
      ...(await from.client.call('user.add', { name: 'cy', projects: ['climate'] })),
    })
    const spec = { command: ['sleep', '600'], project: 'climate', placement: only(to) }
    const { jobId } = await cy.call('job.submit', { spec })
    await expect.poll(() => cy.call('job.get', { jobId })).toMatchObject({ state: 'running' })
    const sql = new Sql(to.folder.database)
    const [{ shape }] = sql.records("SELECT record FROM placements WHERE record ->> 'job' = ?", jobId)
    sql.close()
    await cy.call('job.cancel', { jobId })
    return shape
  }
  const [one, other] = [await shapeOf(home, host), await shapeOf(host, home)]
  expect(one.submitter).not.toBe(other.submitter)
  expect(one.project).not.toBe(other.project)
})

test('a drain sends guests home at no cost in retries, and lasts across a restart until it is resumed', async () => {
  const gate = federation.gate()
  const job = await home.submit({ script: gate.wait, array: '1-2', placement: only(host) })
  await job.reaches({ running: 1, queued: 1 })
  expect((await host.cli('drain')).code).toBe(0)
  await job.reaches({ running: 1, pending: 1 })
  expect((await host.cli('drain', '--now')).code).toBe(0)
  await job.reaches({ pending: 2 })

  gate.open()
  await host.kill()
  await host.start()
  await host.run({ command: ['true'], placement: only(host) })
  await expect.poll(async () => (await job.status()).reason).toContain('site-2 is drained')
  expect((await host.cli('resume')).code).toBe(0)
  await job.ends()
})
