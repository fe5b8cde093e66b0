import { expect, test } from 'vitest'
import { only, sharedFederation } from '../support/shared-testnet.ts'

// `testnet up` gives each site only the founder's invite, and returns once each has six neighbours.
const federation = sharedFederation({ cpus: Array(12).fill(1) })
const founder = federation.site(1)
const rest = Array.from({ length: 11 }, (_, at) => federation.site(at + 2))

test('twelve nodes find neighbours, and keep placing work after the founder stops', async () => {
  await founder.stop()
  for (const site of rest) {
    await expect.poll(() => site.neighbours()).not.toContain(founder.name)
    expect((await site.neighbours()).length).toBeGreaterThanOrEqual(5)
  }
  const elsewhere = (name: string) => ({ command: ['true'], array: '1-10', placement: { excludeSites: [name] } })
  const jobs = await Promise.all(rest.map((site) => site.run(elsewhere(site.name))))
  // One job may go to a single site, if the others answer late.
  const hosts = await Promise.all(jobs.map(async (job) => (await job.status()).sites.map(({ name }) => name)))
  expect(new Set(hosts.flat()).size).toBeGreaterThan(rest.length / 2)
})

test('a site that restarts without the founder finds any other by name', async () => {
  const home = federation.site(12)
  await home.kill()
  await home.start()
  const jobs = await Promise.all(rest.map((site) => home.run({ command: ['true'], placement: only(site) })))
  const ran = await Promise.all(jobs.map(async (job) => (await job.tasks())[0]?.site))
  expect(ran).toEqual(rest.map((site) => site.name))
})
