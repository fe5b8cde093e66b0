/** A libp2p node that holds a site's key and certificate, and leaves its streams to the test. */
import { onTestFinished } from 'vitest'
import '../../../node/overlay/polyfill.ts'
import { multiaddr } from '@multiformats/multiaddr'
import { pino } from 'pino'
import { readSiteConfig } from '../../../node/config/site-config.ts'
import { advertisedAddresses } from '../../../node/overlay/addresses.ts'
import { createNetwork } from '../../../node/overlay/network.ts'
import { siteFolder } from '../../../node/site-folder.ts'
import { Membership } from '../../../node/trust/membership.ts'
import type { TestSite } from './sites.ts'

export async function rawPeer(site: TestSite) {
  const membership = await Membership.load(siteFolder(site.dir))
  const network = await createNetwork([], { membership, addresses: [], log: pino({ enabled: false }), onMember() {} })
  onTestFinished(() => network.stop())
  await network.start()
  return network
}

export function addressOf(site: TestSite) {
  return multiaddr(`${advertisedAddresses(readSiteConfig(siteFolder(site.dir)))[0]}/p2p/${site.id}`)
}
