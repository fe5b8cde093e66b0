import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { freePort } from '../../node/app/setup/free-port.ts'
import { readSiteConfig } from '../../node/documents/site-file.ts'
import type { Address } from '../../protocols/site-config.ts'
import { meteredLink } from '../support/metered-link.ts'
import { only, sha256, sharedFederation } from '../support/shared-testnet.ts'

const MB = 1_000_000

const federation = sharedFederation({ cpus: [1, 1] })
const host = federation.site(1)
const home = federation.site(2)

/** The host moves to another port, and the link takes its old one. The home only dials out, so there is no way round. */
async function joinThroughLink() {
  const { port } = readSiteConfig(host.folder).listen as Address
  const hidden = await freePort()
  await Promise.all([
    host.reconfigure({ listen: `127.0.0.1:${hidden}`, announce: [`127.0.0.1:${port}`] }),
    home.reconfigure({ listen: 'none' }),
  ])
  return meteredLink(hidden, port)
}

test('a 200 MB output resumes after a broken link, a killed host and a killed home, and matches its hash', async () => {
  const link = await joinThroughLink()
  link.limitBytes = 50 * MB
  const job = await home.submit({
    script: `head -c ${200 * MB} /dev/urandom > big; sha256sum < big`,
    placement: only(host),
  })

  for (const victim of [undefined, host, home]) {
    await expect.poll(() => link.sentBytes).toBeGreaterThanOrEqual(link.limitBytes)
    expect(await job.status()).toMatchObject({ state: 'running' })
    await victim?.kill()
    link.cut()
    link.limitBytes += victim === home ? Infinity : 50 * MB
    await victim?.start()
  }
  await job.ends()

  const offsets = home.logRecords().flatMap((record) => (record.msg === 'resuming' ? record.offset : []))
  for (const cutAt of [50, 100, 150]) expect(offsets.some((at) => Math.abs(at - cutAt * MB) < 25 * MB)).toBe(true)
  expect(link.sentBytes).toBeLessThan(230 * MB)

  const file = federation.scratch('big')
  await home.client.download((await job.outputs())[0]?.sha256 ?? '', file)
  expect(await job.log()).toContain(sha256(readFileSync(file)))
  expect(await job.tasks()).toMatchObject([{ attempts: 1 }])
})
