/** Finds the node that a command talks to: by its flags, else by the environment. */
import { Client } from '../client/index.ts'
import { tokenOfSite, urlOfSite } from '../client/site-access.ts'
import { InputError } from '../errors.ts'

export interface NodeOptions {
  dir?: string
  url?: string
  token?: string
}

/** The flags of every command that talks to a node. */
export interface ClientOptions extends NodeOptions {
  json?: boolean
}

export function connect(options: NodeOptions): Client {
  const { PEERBATCH_URL, PEERBATCH_TOKEN, PEERBATCH_DIR } = process.env
  if (options.dir !== undefined) {
    return new Client({ url: options.url ?? urlOfSite(options.dir), token: options.token ?? tokenOfSite(options.dir) })
  }
  const url = options.url ?? (PEERBATCH_URL || undefined)
  const token = options.token ?? (PEERBATCH_TOKEN || undefined)
  if (url !== undefined) {
    // PEERBATCH_DIR is no fallback here: its token would go to an address that may be another site's.
    if (token !== undefined) return new Client({ url, token })
    throw new InputError(
      `no token for ${url}: give --token or set PEERBATCH_TOKEN; it is in the file "token" in the site's folder`,
    )
  }
  if (PEERBATCH_DIR) return connect({ dir: PEERBATCH_DIR, token })
  throw new InputError(
    "no node given: name a site's folder with --dir or PEERBATCH_DIR, or use --url and --token (PEERBATCH_URL, PEERBATCH_TOKEN)",
  )
}
