import { pino } from 'pino'
import { expect, test } from 'vitest'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { OwnRelays } from '../../../../node/net/relay/own-relays.ts'
import { scratch } from '../overlay/sites.ts'

const HOUR = 3_600_000
const sites = (names: string) => [...names].map((name) => ({ id: name, name, addresses: [`/dns/${name}/tcp/1`] }))

test('relays are kept across restarts and outages, until one is long gone or none is left', () => {
  const folder = siteFolder(scratch())
  const start = () => new OwnRelays(folder, pino({ enabled: false }), 0)
  start().review(sites('abcd'), 0)

  const relays = start()
  const after = (dialled: string, nowMs: number) => {
    relays.review(sites(dialled), nowMs)
    return relays.ids.join('')
  }
  expect(after('d', 1_000)).toBe('abc')
  expect(after('bcd', HOUR)).toBe('abc')
  expect(after('bcd', 25 * HOUR)).toBe('bcd')
  expect(after('e', 26 * HOUR)).toBe('cde')
  relays.forget('d')
  expect(start().addresses).toEqual(['/dns/c/tcp/1/p2p/c/p2p-circuit', '/dns/e/tcp/1/p2p/e/p2p-circuit'])
})
