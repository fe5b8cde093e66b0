/** Real libp2p nodes on loopback that serve and fetch files. */
import type { Stream } from '@libp2p/interface'
import { onTestFinished, vi } from 'vitest'
import { createLibp2p, multiaddr, noise, tcp, yamux } from '../../../node/base/libp2p.ts'
import type { BlobStore } from '../../../node/files/blob-store.ts'
import { FileClient, type FileSources } from '../../../node/files/file-client.ts'
import { type FileServerOptions, serveFiles } from '../../../node/files/file-server.ts'
import { FILES_PROTOCOL } from '../../../protocols/files.ts'
import { SiteId } from '../../../protocols/ids.ts'
import type { SlowLink } from '../../../testnet/links/slow-link.ts'
import { newStore, recordingLog } from './stores.ts'

async function newNode(listen: string[]) {
  const node = await createLibp2p({
    addresses: { listen },
    transports: [tcp()],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
  })
  onTestFinished(async () => void (await node.stop()))
  return { node, id: SiteId.parse(node.peerId.toString()) }
}

/** A site that answers file streams with `handler`. */
export async function newListener(handler: (stream: Stream, from: SiteId) => unknown) {
  const site = await newNode(['/ip4/127.0.0.1/tcp/0'])
  await site.node.handle(FILES_PROTOCOL, (stream, { remotePeer }) => {
    handler(stream, SiteId.parse(remotePeer.toString()))
  })
  return site
}

/** `mayRead` is asked once for each chunk, so tests count and steer transfers through it. */
export async function newSource() {
  const { blobs, dir } = await newStore()
  const { log, lines } = recordingLog()
  const mayRead = vi.fn<FileServerOptions['mayRead']>(() => true)
  const readLog = vi.fn<FileServerOptions['readLog']>(async () => undefined)
  const serve = serveFiles({ blobs, log, mayRead, readLog })
  const site = await newListener((stream, id) => serve(stream, { id, name: 'asker' }))
  return { ...site, blobs, dir, lines, mayRead, readLog }
}

export async function newAsker(
  /** One with a `link` is dialled through it, and its round trip is known, as it is to a node from its pings. */
  sources: (Awaited<ReturnType<typeof newNode>> & { link?: SlowLink })[],
  given?: { blobs: BlobStore; dir: string },
  fileSources?: FileSources,
) {
  const { blobs, dir } = given ?? (await newStore())
  const { node, id } = await newNode([])
  const { log, lines } = recordingLog()
  const addresses = new Map(
    sources.map(({ id, node, link }) => [
      id,
      link ? [multiaddr(`/ip4/127.0.0.1/tcp/${link.port}/p2p/${id}`)] : node.getMultiaddrs(),
    ]),
  )
  const gauges = {
    leastRoundTripMs: (to: SiteId) => sources.find(({ id }) => id === to)?.link?.conditions.latencyMs,
    noteSpeedFrom() {},
  }
  const traffic = { streams: [] as Stream[], receivedBytes: 0 }
  async function openStream(to: SiteId, protocol: string, signal: AbortSignal) {
    const stream = await node.dialProtocol(addresses.get(to) ?? [], protocol, { signal })
    traffic.streams.push(stream)
    stream.addEventListener('message', ({ data }) => {
      traffic.receivedBytes += data.byteLength
    })
    return stream
  }
  return {
    id,
    blobs,
    dir,
    lines,
    traffic,
    openStream,
    client: new FileClient({ blobs, sources: fileSources, openStream, gauges, log }),
  }
}
