import { expect, test } from 'vitest'
import { checkMinimum } from '../../../node/cloud/catalog-checks.ts'
import { checkReach } from '../../../node/cloud/cloud-checks.ts'
import { CloudConfig } from '../../../protocols/cloud.ts'
import { SiteConfig } from '../../../protocols/site-config.ts'

test.each([
  [undefined, {}, 'failed'],
  [{ listen: '127.0.0.1:4712' }, {}, 'failed'],
  [{ listen: '127.0.0.1:4712' }, { endpoint: 'http://127.0.0.1:1' }, 'ok'],
  [{ listen: '192.168.1.2:4712' }, {}, 'warning'],
  [{ listen: '192.168.1.2:4712' }, { network: { subnets: [] } }, 'ok'],
  [{ listen: '192.168.1.2:4712', announce: ['lab.example.org:4712'] }, {}, 'ok'],
])('workers %j with cloud %j: %s', (workers, cloud, status) => {
  const site = SiteConfig.parse({ name: 'lab', listen: 'none', rpc: { listen: '127.0.0.1:4711' }, workers })
  expect(checkReach(site, CloudConfig.parse({ region: 'us-east-1', ...cloud })).status).toBe(status)
})

test('a minimum is priced against the budget, and must leave room under the maximum', () => {
  const config = (settings) => CloudConfig.safeParse({ region: 'us-east-1', monthlyBudgetUsd: 100, ...settings })
  const catalog = { types: [{ name: 'c6a.large', usdPerHour: 0.1 }] }
  const checks = (minInstances) => [...checkMinimum(config({ minInstances }).data, catalog)]
  expect([0, 1, 2].map(checks)).toMatchObject([
    [],
    [{ status: 'ok', message: expect.stringContaining('$74.40 a month') }],
    [{ status: 'warning' }],
  ])
  expect(config({ minInstances: 2, maxInstances: 2 }).error?.issues).toMatchObject([{ path: ['minInstances'] }])
})
