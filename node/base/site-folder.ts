/** Where everything lives in a site's folder. Whoever can read that folder is the site's owner. */
import { join, resolve } from 'node:path'

export interface SiteFolder {
  root: string
  config: string
  /** The site's libp2p private key. */
  key: string
  /** The federation's root, this site's certificate, and the addresses from its invite. */
  membership: string
  /** The owner's JSON-RPC token, as one line. */
  token: string
  /** The site's own TLS certificate and its key, made once JSON-RPC listens off loopback. */
  rpcCertificate: string
  rpcKey: string
  /** A running node's `Endpoint`, as JSON. */
  endpoint: string
  /** The keys of the workers that have joined. */
  workers: string
  /** The members that relay for a site that only dials out. */
  relays: string
  /** What `cloud network` and `cloud image` have made. */
  cloud: string
  lock: string
  database: string
  /** What a restore of the database must not undo. */
  decisions: string
  /** The secrets of the jobs that have not ended. No backup holds them. */
  secrets: string
  /** Files by content hash. Only the node writes here. */
  blobs: string
  /** The journals of deliveries that are under way, or have failed. */
  deliveries: string
  /** Software and images, unpacked for tasks. */
  software: string
  /** The images that the node is unpacking for TES tasks, each only until it is packed. */
  images: string
  /** The local worker's attempts. */
  work: string
  /** A folder for each batch runner. */
  batch: string
}

export interface Endpoint {
  /** Without a path. */
  url: string
  pid: number
  /** As PEM, if it serves HTTPS. */
  certificate?: string
}

export function siteFolder(dir: string): SiteFolder {
  const root = resolve(dir)
  return {
    root,
    config: join(root, 'site.yaml'),
    key: join(root, 'site.key'),
    membership: join(root, 'membership.json'),
    token: join(root, 'token'),
    rpcCertificate: join(root, 'rpc.crt'),
    rpcKey: join(root, 'rpc.key'),
    endpoint: join(root, 'node.json'),
    workers: join(root, 'workers.json'),
    relays: join(root, 'relays.json'),
    cloud: join(root, 'cloud.json'),
    lock: join(root, 'node.lock'),
    database: join(root, 'site.db'),
    decisions: join(root, 'decisions.json'),
    secrets: join(root, 'secrets'),
    blobs: join(root, 'blobs'),
    deliveries: join(root, 'deliveries'),
    software: join(root, 'software'),
    images: join(root, 'images'),
    work: join(root, 'work'),
    batch: join(root, 'batch'),
  }
}
