/**
 * Picks ports that will still be free when their site starts. They lie below the range that the kernel hands to
 * outgoing connections, and a site's ports are claimed for as long as its folder exists, since several sites may be
 * made on one machine before any of them listens. A claim is a link, named after the port, to that folder.
 */
import { randomInt } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, symlinkSync, unlinkSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { ActionError, errorCode, errorMessage, InputError, orElse } from '../../base/errors.ts'

/** Above 10080, the highest port that browsers and `fetch` refuse. */
const LOWEST_PORT = 10_100
const USUAL_EPHEMERAL_START = 32_768
const TRIES = 200

const handedOut = new Set<number>()

interface PortWish {
  /** Taken if it is free. */
  preferred?: number
  /** The existing folder of the site that will listen. */
  owner?: string
}

export async function freePort(host = '127.0.0.1', { preferred, owner }: PortWish = {}): Promise<number> {
  dropStaleClaims()
  if (preferred !== undefined && (await canListen(host, preferred)) && claimPort(preferred, owner)) return preferred
  const end = ephemeralStart()
  for (let tries = 0; tries < TRIES; tries++) {
    const port = randomInt(LOWEST_PORT, end)
    if (handedOut.has(port)) continue
    handedOut.add(port)
    if (claimPort(port, owner) && (await canListen(host, port))) return port
  }
  throw new ActionError(`found no free port on ${host}: name one yourself`)
}

function claimsFolder(): string {
  return join(tmpdir(), `peerbatch-ports-${process.getuid?.() ?? 0}`)
}

/** False if another site holds the port. Claims are a courtesy: where they cannot be kept, every port is granted. */
export function claimPort(port: number, owner: string | undefined): boolean {
  const claim = join(claimsFolder(), String(port))
  if (owner === undefined) return !existsSync(claim)
  try {
    mkdirSync(claimsFolder(), { recursive: true, mode: 0o700 })
    symlinkSync(owner, claim)
    return true
  } catch {
    return !existsSync(claim) || readlinkSync(claim) === owner
  }
}

function dropStaleClaims(): void {
  try {
    for (const entry of readdirSync(claimsFolder(), { withFileTypes: true })) {
      const claim = join(claimsFolder(), entry.name)
      if (entry.isSymbolicLink() && /^\d+$/.test(entry.name) && !existsSync(claim)) unlinkSync(claim)
    }
  } catch {
    // There are no claims yet, or another process is dropping the same ones.
  }
}

function ephemeralStart(): number {
  const start = orElse(0, () => Number.parseInt(readFileSync('/proc/sys/net/ipv4/ip_local_port_range', 'utf8'), 10))
  return start >= LOWEST_PORT + 1_000 ? start : USUAL_EPHEMERAL_START
}

/** Throws if the host is not this machine's, as no other port would help. */
export function canListen(host: string, port: number): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const server = createServer((socket) => socket.destroy())
    server.once('error', (error) => {
      if (errorCode(error) === 'EADDRINUSE' || errorCode(error) === 'EACCES') return resolve(false)
      const cause = errorCode(error) ?? errorMessage(error)
      reject(new InputError(`cannot listen on ${host} (${cause}): give an address of this machine, or 0.0.0.0 for all`))
    })
    server.listen({ host, port }, () => server.close(() => resolve(true)))
  })
}
