import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Client, RPC_ERROR } from '../../node/app/client/index.ts'
import { sharedFederation } from '../support/shared-testnet.ts'
import { greeter, uploadTree } from '../support/software.ts'
import { peerbatch } from '../support/testnet.ts'

const federation = sharedFederation({ cpus: [1], cloud: true })
const site = federation.site(1)

test('a user rents nothing until granted a budget, and then what they bought runs their software in their name', async () => {
  const clientOf = async (name) => new Client({ url: site.url, ...(await site.client.call('user.add', { name })) })
  const [ada, bob] = [await clientOf('ada'), await clientOf('bob')]
  const software = [await greeter('/home/ada/env', (files) => uploadTree(ada, files))]
  const spec = { command: ['greet'], software, resources: { cpus: 8 }, budgetUsd: 5 }
  const { jobId, remarks } = await ada.call('job.submit', { spec })
  expect(remarks.join()).toContain('user update ada --budget')
  await expect.poll(async () => (await ada.call('job.get', { jobId })).warning).toContain("user's monthly budget")
  expect((await federation.testnet.cloud.state()).instances).toEqual([])

  await site.client.call('user.update', { name: 'ada', budgetUsd: 1 })
  const job = await ada.call('job.wait', { jobId })
  expect(job.state).toBe('succeeded')
  const { instances, spentUsd, committedUsd } = await ada.call('cloud.status', {})
  expect(instances).toMatchObject([{ jobId }])
  expect(spentUsd + committedUsd).toBeLessThanOrEqual(1)
  expect((await bob.call('cloud.status', {})).instances).toEqual([])
  expect((await ada.call('site.usage', {})).usage).toMatchObject([{ kind: 'bought', user: 'ada', attempts: 1 }])
})

test("at a site that isolates, only a user with a Unix account may reach outside a task's folder", async () => {
  await site.reconfigure({ guests: { sites: 'none' }, isolation: undefined })
  const { token } = await site.client.call('user.add', { name: 'cy' })
  const cy = new Client({ url: site.url, token })
  const unplaceable = { command: ['true'], resources: { cpus: 999 } }
  const inPlace = { ...unplaceable, workdir: site.folder.root }
  const specs = [inPlace, { steps: { inPlace } }, { ...unplaceable, batch: { system: 'slurm', options: ['-p', 'x'] } }]
  for (const spec of specs) {
    await expect(cy.call('job.submit', { spec })).rejects.toMatchObject({ code: RPC_ERROR.forbidden })
  }
  const script = join(site.folder.root, 'job.sh')
  writeFileSync(script, '#!/bin/sh\n#SBATCH -n 999\ntrue\n')
  const travelling = await peerbatch(['submit', '--url', site.url, '--token', token, '--site', 'any', script])
  expect(travelling).toMatchObject({ code: 0, stderr: expect.stringContaining('kept options are unused') })
  await site.client.call('user.update', { name: 'cy', account: 'nobody' })
  await cy.call('job.submit', { spec: inPlace })
})

test("more faults than the checker can hold are still the caller's", async () => {
  const bad = Object.fromEntries(Array.from({ length: 50_000 }, (_, at) => [`v${at}`, '\0']))
  const inputs = Array(50_000).fill({ path: 'a', sha256: '' })
  const spec = { inputs, batchScript: { system: 'slurm', stdout: 'a', allocation: bad, functions: bad } }
  await expect(site.submit(spec)).rejects.toMatchObject({ code: RPC_ERROR.invalidParams })
})
