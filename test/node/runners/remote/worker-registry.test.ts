import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { generateSiteKey } from '../../../../node/net/trust/site-key.ts'
import { ticketFor } from '../../../../node/runners/remote/token-issuer.ts'
import { admitWorker } from '../../../../node/runners/remote/worker-registry.ts'

test("an instance's ticket is always the same, and admits one key while the instance is expected", async () => {
  const folder = siteFolder(mkdtempSync(join(tmpdir(), 'peerbatch-')))
  onTestFinished(() => rmSync(folder.root, { recursive: true }))
  const key = await generateSiteKey()
  let expected = false
  const ticket = ticketFor(key, 'i-1')
  const admit = (peer) => admitWorker({ folder, key, expectsWorker: () => expected }, peer, ticket, Date.now())

  expect(ticketFor(key, 'i-1')).toEqual(ticket)
  expect(admit('first')).toMatchObject({ type: 'refused', final: false })
  expected = true
  expect(admit('first')).toEqual({ type: 'admitted', worker: 'i-1' })
  expect(admit('second')).toMatchObject({ type: 'refused', final: true })
  expect(admit('first')).toEqual({ type: 'admitted', worker: 'i-1' })
  expected = false
  expect(admit('first')).toMatchObject({ type: 'refused' })
})
