/** A libp2p node that holds a site's key and certificate, and leaves its streams to the test. */

import type { Stream } from '@libp2p/interface'
import { pino } from 'pino'
import { expect, onTestFinished } from 'vitest'
import { advertisedAddresses } from '../../../../node/base/addresses.ts'
import { multiaddr } from '../../../../node/base/libp2p.ts'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { readSiteConfig } from '../../../../node/documents/site-file.ts'
import { createNetwork } from '../../../../node/net/overlay/network.ts'
import { Membership } from '../../../../node/net/trust/membership.ts'
import { SiteId } from '../../../../protocols/ids.ts'
import { PEER_PROTOCOL } from '../../../../protocols/peer.ts'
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

/** The test's own end of a link to `site`, whichever of the two has to open it. */
export async function rawLink(site: TestSite, name = 'raw') {
  const peer = await rawPeer(await site.invite(name))
  const id = SiteId.parse(peer.peerId.toString())
  const opened = Promise.withResolvers<Stream>()
  await peer.handle(PEER_PROTOCOL, opened.resolve)
  const connection = await peer.dial(addressOf(site))
  const stream = await (id < site.id ? connection.newStream(PEER_PROTOCOL) : opened.promise)
  await expect.poll(() => site.connected).toContain(name)
  return { id, peer, stream }
}
