import { once } from 'node:events'
import { connect } from 'node:net'
import { expect, onTestFinished, test, vi } from 'vitest'
import { Client } from '../../../../node/app/client/index.ts'
import { certificateFor } from '../../../../node/app/rpc/certificate.ts'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { SiteConfig } from '../../../../protocols/site-config.ts'
import { scratch } from '../../documents/scratch.ts'
import { serve } from './served.ts'

vi.mock('../../../../protocols/limits.ts', async (original) => {
  const { LIMITS } = await original<{ LIMITS: object }>()
  return { LIMITS: { ...LIMITS, connections: 4 } }
})

test.each(['http', 'https'])('over %s, callers with no token give way, and cut no call short', async (scheme) => {
  const config = SiteConfig.parse({ name: 'lab', listen: 'none', rpc: { listen: '0.0.0.0:4711' } })
  const tls = scheme === 'https' ? await certificateFor(siteFolder(scratch()), config) : undefined
  let answer: ((result: object) => void) | undefined
  const slow = () => new Promise((resolve) => (answer = resolve))
  const { url } = await serve({ 'peer.list': slow, 'site.status': () => ({ name: 'lab' }) }, { tls })
  const newClient = () => new Client({ url, token: 'good', ca: tls?.cert })
  const waiting = newClient().call('peer.list', {})
  await expect.poll(() => answer).toBeDefined()

  const strangers = []
  onTestFinished(() => {
    for (const socket of strangers) socket.destroy()
  })
  for (let count = 0; count < 10; count++) {
    strangers.push(connect(Number(new URL(url).port), '127.0.0.1').resume())
    await once(strangers[count], 'connect')
  }
  await expect.poll(() => strangers.map((socket) => socket.closed).lastIndexOf(true)).toBe(6)

  expect(await newClient().call('site.status', {})).toEqual({ name: 'lab' })
  answer({ peers: [] })
  expect(await waiting).toEqual({ peers: [] })
})
