/** Finds the node that a command talks to: by its flags, else by the environment. */
import { readFileSync } from 'node:fs'
import { errorMessage, InputError } from '../../base/errors.ts'
import { Client } from '../client/index.ts'
import { endpointOfSite, tokenOfSite } from '../client/site-access.ts'

export interface NodeOptions {
  dir?: string
  url?: string
  token?: string
  ca?: string
}

/** The flags of every command that talks to a node. */
export interface ClientOptions extends NodeOptions {
  json?: boolean
}

export function connect(options: NodeOptions): Client {
  return new Client(findNode(options))
}

export function findNode(options: NodeOptions): { url: string; token: string; ca?: string } {
  const { PEERBATCH_URL, PEERBATCH_TOKEN, PEERBATCH_DIR } = process.env
  if (options.dir !== undefined) {
    const endpoint = options.url === undefined ? endpointOfSite(options.dir) : { url: options.url, ca: readCa(options) }
    return { ...endpoint, token: options.token ?? tokenOfSite(options.dir) }
  }
  const url = options.url ?? (PEERBATCH_URL || undefined)
  const token = options.token ?? (PEERBATCH_TOKEN || undefined)
  if (url !== undefined) {
    // PEERBATCH_DIR is no fallback here: its token would go to an address that may be another site's.
    if (token !== undefined) return { url, token, ca: readCa(options) }
    throw new InputError(
      `no token for ${url}: give --token or set PEERBATCH_TOKEN; the site's owner makes one with \`peerbatch user add\``,
    )
  }
  if (PEERBATCH_DIR) return findNode({ dir: PEERBATCH_DIR, token })
  throw new InputError(
    "no node given: name a site's folder with --dir or PEERBATCH_DIR, or use --url and --token (PEERBATCH_URL, PEERBATCH_TOKEN)",
  )
}

/** The site's folder by which `findNode` finds the node, unless a URL comes first. */
export function folderOf({ dir, url }: NodeOptions): string | undefined {
  if (url !== undefined) return undefined
  return dir ?? (process.env.PEERBATCH_URL ? undefined : process.env.PEERBATCH_DIR)
}

function readCa({ ca = process.env.PEERBATCH_CA }: NodeOptions): string | undefined {
  try {
    return ca ? readFileSync(ca, 'utf8') : undefined
  } catch (error) {
    throw new InputError(`cannot read the certificate to trust (${errorMessage(error)}): check --ca or PEERBATCH_CA`)
  }
}
