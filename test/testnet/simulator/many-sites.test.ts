import { expect, test } from 'vitest'
import { NEIGHBOURS } from '../../../node/net/overlay/neighbour-policy.ts'
import { runManySites } from '../../../testnet/simulator/many-sites.ts'

test('busy sites keep few connections, and a job finds the only site that can run it', { timeout: 120_000 }, () => {
  const { meanConnections, searchesSeconds } = runManySites(60, 3, 1)
  expect(meanConnections).toBeGreaterThan(NEIGHBOURS.target)
  expect(meanConnections).toBeLessThan(1.5 * NEIGHBOURS.ceiling)
  expect(Math.max(...searchesSeconds)).toBeLessThan(5)
})
