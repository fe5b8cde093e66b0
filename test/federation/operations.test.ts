/** What an administrator sees of a running site: metrics, health, warnings and `doctor`. */
import { appendFileSync, chmodSync } from 'node:fs'
import { expect, test } from 'vitest'
import { readPage } from '../docs/manual.ts'
import { only, type Site, sharedFederation } from '../support/shared-testnet.ts'

const federation = sharedFederation({ cpus: [1, 1] })
const [home, host] = [federation.site(1), federation.site(2)]

const tokens = new Map<Site, string>()
async function scrape(site: Site) {
  if (!tokens.has(site)) tokens.set(site, (await site.client.call('user.add', { name: 'prometheus' })).token)
  const response = await fetch(`${site.url}/metrics`, { headers: { authorization: `Bearer ${tokens.get(site)}` } })
  expect(response.headers.get('content-type')).toMatch(/^text\/plain; version=0\.0\.4/)
  const samples = (await response.text()).matchAll(/^(\w\S*) (\S+)$/gm)
  return Object.fromEntries([...samples].map(([, series, value]) => [series, Number(value)]))
}

async function health(site: Site) {
  const response = await fetch(`${site.url}/health`)
  return [response.status, await response.json()]
}

async function doctor(site: Site) {
  const { code, stdout } = await site.cli('doctor', '--json')
  const lines = JSON.parse(stdout).checks.map(({ name, status, message }) => `${status} ${name}: ${message}`)
  return { code, text: lines.join('\n') }
}

test('metrics need a token, and health does not', async () => {
  expect((await fetch(`${home.url}/metrics`)).status).toBe(401)
  expect(await health(home)).toEqual([200, { status: 'ok' }])
})

test('metrics follow a job at its home and its host, and name neither it nor the other site', async () => {
  const gate = federation.gate()
  const job = await home.submit({ script: gate.wait, array: '1-2', placement: only(host) })
  await job.reaches({ running: 1 })
  expect(await scrape(home)).toMatchObject({
    'peerbatch_jobs{state="running"}': 1,
    'peerbatch_tasks{state="running"}': 1,
    'peerbatch_attempts{origin="home",state="running"}': 0,
    peerbatch_peers_connected: 1,
  })
  const lending = await scrape(host)
  expect(lending).toMatchObject({
    'peerbatch_jobs{state="running"}': 0,
    'peerbatch_attempt_cpus{origin="guest",state="running"}': 1,
  })
  expect(Object.keys(lending).join()).not.toMatch(new RegExp(`${job.id}|${home.name}|owner`))

  gate.open()
  await job.ends()
  const after = await scrape(home)
  expect(after).toMatchObject({
    'peerbatch_jobs{state="running"}': 0,
    'peerbatch_ended_attempts_total{kind="borrowed"}': 2,
  })
  expect(after.process_resident_memory_bytes).toBeGreaterThan(0)
  const names = Object.keys(after).flatMap((series) => series.match(/^peerbatch_\w+/) ?? [])
  expect(readPage('docs/monitoring.md').spans).toEqual(expect.arrayContaining(names))
})

test('doctor runs a test job, and leaves none behind', async () => {
  const { code, text } = await doctor(host)
  expect(code, text).toBe(0)
  expect(text).toMatch(/^ok network: .*1 of 1$.*^ok local: a test job ran/ms)
  expect((await host.client.call('job.list', {})).jobs).toEqual([])
})

test('a site that refuses jobs fails its health check, and tells whoever lists jobs', async () => {
  await home.upload('large', Buffer.alloc(4096))
  await home.reconfigure({ storage: { quota: '1K' } })
  expect(await health(home)).toEqual([503, { status: 'failing' }])
  expect(await scrape(home)).toMatchObject({
    peerbatch_healthy: 0,
    peerbatch_storage_quota_bytes: 1024,
    'peerbatch_ended_attempts_total{kind="borrowed"}': 2,
  })
  expect((await home.cli('jobs')).stderr).toContain('warning: site site-1: new jobs are refused')
})

test('doctor names an open folder, an unread site.yaml, a full quota and a lost peer', async () => {
  await host.stop()
  await expect.poll(() => home.neighbours()).toEqual([])
  appendFileSync(home.folder.config, 'logLevel: debug\n')
  chmodSync(home.folder.root, 0o755)
  const { code, text } = await doctor(home)
  expect(code).toBe(1)
  expect(text).toMatch(/^failed disk: .*chmod 700/m)
  expect(text).toMatch(/^warning node: site.yaml has changed/m)
  expect(text).toMatch(/^failed node: .*storage.quota/m)
  expect(text).toMatch(/^warning network: it is not connected to site-2/m)
})
