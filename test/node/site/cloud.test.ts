import { pino } from 'pino'
import { expect, onTestFinished, test } from 'vitest'
import { Cloud } from '../../../node/site/cloud.ts'
import type { Event } from '../../../src/model/events.ts'
import { startEc2StandIn } from '../../../testnet/ec2/stand-in.ts'
import { providerAt, request } from '../../support/provider.ts'

test('every call is answered, but a rebooted core hears only of the catalog and of its own calls', async () => {
  const ec2 = await startEc2StandIn({ runsUserData: false })
  const { folder, config } = await providerAt(ec2)
  const events: Event[] = []
  const cloud = new Cloud(
    {
      folder,
      config: { cloud: config },
      log: pino({ level: 'silent' }),
      overlay: { self: { id: 'site-a', name: 'lab' } },
      driver: { dispatch: (event: Event) => events.push(event) },
    },
    config,
  )
  onTestFinished(() => cloud.stop().then(() => ec2.stop()))
  cloud.start()
  await expect.poll(() => events).toMatchObject([{ type: 'catalog' }])

  ec2.inject({ kind: 'held-reply', action: 'DescribeInstances', times: 1 })
  cloud.act({ type: 'list' })
  await expect.poll(() => ec2.state().calls.DescribeInstances).toBe(1)
  cloud.onReboot()
  ec2.inject({ kind: 'error', action: 'DescribeInstances', code: 'AuthFailure', status: 401 })
  cloud.act({ type: 'launch', request: request('k') })
  await expect.poll(() => events.at(-1)?.type).toBe('launched')
  cloud.act({ type: 'list' })
  await expect
    .poll(() => events.slice(1))
    .toMatchObject([
      { type: 'catalog' },
      { type: 'launched', key: 'k', result: { result: 'rejected' } },
      { type: 'listed', instances: undefined },
    ])
  expect(cloud.warnings()).toEqual([expect.stringContaining('boot script'), expect.stringContaining('AuthFailure')])
})
