import { expect, test } from 'vitest'
import { freePort } from '../../node/app/setup/free-port.ts'
import { readSiteConfig } from '../../node/documents/site-file.ts'
import { sharedFederation } from '../support/shared-testnet.ts'

const federation = sharedFederation({ cpus: [1, 1], cloud: true })
const hub = federation.site(1)
const hidden = federation.site(2)

test('a site that only dials out rents an instance, which boots and works through the relay', async () => {
  const { port } = readSiteConfig(hidden.folder).workers.listen
  const workers = { listen: `127.0.0.1:${port}`, announce: [`127.0.0.1:${await freePort()}`] }
  await hidden.reconfigure({ listen: 'none', workers })
  await hidden.meet(hub)

  const inputs = [await hidden.upload('in', 'through the relay')]
  const job = await hidden.run({ command: ['cat', 'in'], inputs, resources: { cpus: 2 }, budgetUsd: 1 })
  expect(await job.log()).toBe('through the relay')
  await expect.poll(federation.testnet.cloud.state).toMatchObject({ instances: [{ state: 'terminated' }] })
})
