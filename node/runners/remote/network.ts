/** libp2p between a node and its workers: encrypted streams and nothing else, as a worker is no member. */
import type { Libp2p, PrivateKey } from '@libp2p/interface'
import type { Pass } from '../../../protocols/relay.ts'
import { REMOTE_LIMITS } from '../../../protocols/remote-worker.ts'
import { createLibp2p, noise, tcp, yamux } from '../../base/libp2p.ts'
import { bearerTransport } from '../../net/relay/transports.ts'

export function createWorkerNetwork(privateKey: PrivateKey, listen: string[], pass?: Pass): Promise<Libp2p> {
  return createLibp2p({
    privateKey,
    addresses: { listen },
    transports: [tcp({ dialOpts: { noDelay: true }, listenOpts: { noDelay: true } }), bearerTransport(pass)],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
    // It drops a connection for one late ping. channel.ts does this job.
    connectionMonitor: { enabled: false },
    connectionManager: {
      // A whole fleet dials at once after a restart, and shared-port.ts gives it all one address.
      inboundConnectionThreshold: 1_000,
      maxIncomingPendingConnections: 1_000,
      maxConnections: 20_000,
      inboundUpgradeTimeout: REMOTE_LIMITS.joinMs,
    },
  })
}
