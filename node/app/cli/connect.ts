/** A command's connection to its node, which is found by the command's flags, else by the environment. */
import { readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { formatDuration } from '../../../protocols/units.ts'
import { errorMessage, InputError } from '../../base/errors.ts'
import { Client, UnreachableError } from '../client/index.ts'
import { endpointOfSite, tokenOfSite } from '../client/site-access.ts'
import { note } from './output.ts'

/** The flags of every command that talks to a node. */
export interface ClientOptions {
  dir?: string
  url?: string
  token?: string
  ca?: string
  json?: boolean
}

export function connect(options: ClientOptions): Client {
  return new Client(findNode(options))
}

export function findNode(options: ClientOptions): { url: string; token: string; ca?: string } {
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
export function folderOf({ dir, url }: ClientOptions): string | undefined {
  if (url !== undefined) return undefined
  return dir ?? (process.env.PEERBATCH_URL ? undefined : process.env.PEERBATCH_DIR)
}

function readCa({ ca = process.env.PEERBATCH_CA }: ClientOptions): string | undefined {
  try {
    return ca ? readFileSync(ca, 'utf8') : undefined
  } catch (error) {
    throw new InputError(`cannot read the certificate to trust (${errorMessage(error)}): check --ca or PEERBATCH_CA`)
  }
}

const GIVE_UP_MS = 120_000
const RETRY_MS = 250

interface ReconnectOptions {
  signal?: AbortSignal
  /** When to give up at the latest, by `performance.now()`. */
  untilMs?: number
  tell?: (text: string) => void
}

/**
 * Waits out a node's restart by repeating `action`, which must be safe to repeat. Use it only with a node that has
 * answered before: a wrong address must fail at once.
 */
export async function withReconnect<T>(
  action: () => Promise<T>,
  { signal, untilMs = Infinity, tell = note }: ReconnectOptions = {},
): Promise<T> {
  let giveUpAtMs: number | undefined
  for (;;) {
    try {
      return await action()
    } catch (error) {
      if (!(error instanceof UnreachableError) || performance.now() > (giveUpAtMs ?? untilMs)) throw error
      if (giveUpAtMs === undefined)
        tell(`the node does not answer: trying for up to ${formatDuration(GIVE_UP_MS / 1000)}`)
      giveUpAtMs ??= Math.min(performance.now() + GIVE_UP_MS, untilMs)
      await sleep(RETRY_MS, undefined, { signal })
    }
  }
}

/** Shows what is wrong with the site to a user who came for something else. If this fails, their command does not. */
export async function noteSiteWarnings(client: Client): Promise<void> {
  const status = await client.call('site.status', {}).catch(() => undefined)
  for (const warning of status?.warnings ?? []) note(`warning: site ${status?.name}: ${warning}`)
}
