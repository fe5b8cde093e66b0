/** libp2p as a federation needs it. Its defaults suit a public network; each departure from them has its reason. */

import type { Identify } from '@libp2p/identify'
import type { Libp2p, Startable } from '@libp2p/interface'
import type { KadDHT } from '@libp2p/kad-dht'
import type { Ping } from '@libp2p/ping'
import { MEMBERSHIP_LIMITS } from '../../../protocols/membership.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { formatAddress } from '../../base/addresses.ts'
import { ActionError, errorMessage } from '../../base/errors.ts'
import { createLibp2p, identify, kadDHT, multiaddr, noise, passthroughMapper, ping, tcp } from '../../base/libp2p.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { relayBearer } from '../relay/relay.ts'
import { type RelayComponents, relayService } from '../relay/service.ts'
import { divertHttp } from '../relay/sockets.ts'
import { memberTransport } from '../relay/transports.ts'
import { type HandshakeOptions, MemberHandshake } from './handshake.ts'
import { pingingMuxer } from './keep-alive.ts'
import { DISCOVERY } from './neighbour-policy.ts'
import { givingUpOnSilence, PATIENT_DIALS } from './patient-dial.ts'

const DHT_PROTOCOL = '/peerbatch/kad/1'
/** A member that is merely busy must not be left out of the routing table, as it gets no second chance. */
const PATIENCE_MS = 30_000

export type Network = Libp2p<{ identify: Identify; ping: Ping; dht: KadDHT; relay: Startable }>

/** Not yet started. Workers that come through a relay are taken to `workersPort`. */
export function createNetwork(listen: string[], handshake: HandshakeOptions, workersPort?: string): Promise<Network> {
  const direct = tcp({ dialOpts: { noDelay: true }, listenOpts: { noDelay: true } })
  return createLibp2p({
    start: false,
    privateKey: handshake.membership.key.privateKey,
    // libp2p would withhold public addresses until a third party has confirmed them, and knows nothing of relays.
    addresses: {
      listen,
      announceFilter: () =>
        handshake.addresses.map((address) => multiaddr(`${address}/p2p/${handshake.membership.key.id}`)),
    },
    transports: [
      (components) =>
        divertHttp(givingUpOnSilence(direct(components)), (socket) =>
          relayBearer(components.connectionManager, socket),
        ),
      memberTransport,
    ],
    connectionEncrypters: [(components) => new MemberHandshake(noise()(components), handshake)],
    streamMuxers: [pingingMuxer],
    // It drops a connection for one late ping. keep-alive.ts does this job.
    connectionMonitor: { enabled: false },
    // The TCP transport also dials Unix sockets, and addresses come from peers.
    connectionGater: { denyDialMultiaddr: (address) => address.toString().startsWith('/unix/') },
    connectionManager: {
      ...PATIENT_DIALS,
      // Many sites may share an address, and start together.
      inboundConnectionThreshold: 100,
      maxIncomingPendingConnections: 100,
      maxConnections: 1_024,
      inboundUpgradeTimeout: MEMBERSHIP_LIMITS.handshakeMs,
      inboundStreamProtocolNegotiationTimeout: PATIENCE_MS,
      outboundStreamProtocolNegotiationTimeout: PATIENCE_MS,
      // libp2p would bring back each pruned connection to a site that is near in the DHT. neighbours.ts redials.
      maxParallelReconnects: 0,
    },
    // The DHT answers from this store, which would forget the address of a peer that stays connected for an hour.
    peerStore: { maxAddressAge: Number.POSITIVE_INFINITY, maxPeerAge: Number.POSITIVE_INFINITY },
    services: {
      relay: (components: RelayComponents) => relayService(components, workersPort),
      identify: identify({ timeout: PATIENCE_MS }),
      ping: ping({ timeout: PATIENCE_MS }),
      dht: kadDHT({
        protocol: DHT_PROTOCOL,
        // A site that only dials out serves too, through its relays: only those that serve are found.
        clientMode: false,
        // Members often have private addresses only.
        peerInfoMapper: passthroughMapper,
        allowQueryWithZeroPeers: true,
        // Members are not out to mislead a query, and every answer costs milliseconds to take in.
        disjointPaths: 1,
        alpha: 4,
        // discovery.ts runs this query when it matters; at start there is nobody to ask.
        initialQuerySelfInterval: DISCOVERY.publishEveryMs,
        querySelfInterval: DISCOVERY.publishEveryMs,
        onPeerConnectTimeout: PATIENCE_MS,
        pingNewContactTimeout: { minTimeout: PATIENCE_MS },
        // discovery.ts publishes; the DHT only expires the records of sites that stopped doing so.
        reprovide: { validity: 3 * DISCOVERY.publishEveryMs, interval: DISCOVERY.publishEveryMs, threshold: 0 },
      }),
    },
  })
}

/** libp2p keeps the system's error only as text. Any other failure to start is left as it is. */
export function explainListenFailure(error: unknown, { listen }: SiteConfig, folder: SiteFolder): unknown {
  const [code] =
    /\bE(?:ADDRINUSE|ADDRNOTAVAIL|AFNOSUPPORT|ACCES|NOTFOUND|AI_AGAIN|INVAL)\b/.exec(errorMessage(error)) ?? []
  if (!code || listen === 'none') return error
  const fixes: Record<string, string> = {
    EADDRINUSE: 'the port is in use. Stop the program that holds it, or change',
    EACCES: 'this account may not use the port. Choose one above 1023 for',
  }
  const fix = fixes[code] ?? `this machine has no such address (${code}). Change`
  return new ActionError(`cannot listen on ${formatAddress(listen)}: ${fix} \`listen\` in ${folder.config}`)
}
