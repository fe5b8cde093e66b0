/**
 * Loopback ports for a testnet, which a stopped site should find free again.
 * So they lie outside the range that the kernel hands to outgoing connections, and come in whole blocks: a block is
 * taken only if all its ports are free, and its first port is held until the nodes listen on the others.
 */
import { randomInt } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { createServer, type Server } from 'node:net'
import { ActionError, errorCode } from '../node/errors.ts'

export const LOOPBACK = '127.0.0.1'

const BLOCK = 32
/** Services tend to have their fixed ports below this. */
const LOWEST = 10_240
const HIGHEST = 65_535
const MAX_BLOCKS_TRIED = 200

export interface Reservation {
  ports: number[]
  release(): Promise<void>
}

export async function reservePorts(count: number): Promise<Reservation> {
  const ports: number[] = []
  const guards: Server[] = []
  const release = async (): Promise<void> => void (await Promise.all(guards.map(close)))
  const blocks = candidateBlocks()
  for (let tried = 0; ports.length < count; tried++) {
    const [first] = blocks.splice(randomInt(blocks.length || 1), 1)
    if (first === undefined || tried === MAX_BLOCKS_TRIED) {
      await release()
      throw new ActionError(
        `cannot find ${count} free ports on ${LOOPBACK}: take other testnets down, or use fewer sites`,
      )
    }
    const guard = await listen(first)
    if (!guard) continue
    const block = Array.from({ length: BLOCK - 1 }, (_, at) => first + 1 + at)
    if (await allFree(block)) {
      guards.push(guard)
      ports.push(...block)
    } else await close(guard)
  }
  return { ports: ports.slice(0, count), release }
}

function candidateBlocks(): number[] {
  const [from = 32_768, to = HIGHEST] = ephemeralRange()
  const all = Array.from({ length: (HIGHEST + 1 - LOWEST) / BLOCK }, (_, at) => LOWEST + at * BLOCK)
  const outside = all.filter((first) => first + BLOCK <= from || first > to)
  return outside.length > 0 ? outside : all
}

function ephemeralRange(): number[] {
  try {
    return readFileSync('/proc/sys/net/ipv4/ip_local_port_range', 'utf8').trim().split(/\s+/).map(Number)
  } catch {
    return []
  }
}

async function allFree(ports: number[]): Promise<boolean> {
  for (const port of ports) {
    const probe = await listen(port)
    if (!probe) return false
    await close(probe)
  }
  return true
}

/** Undefined if the port is taken. */
function listen(port: number): Promise<Server | undefined> {
  return new Promise((resolve, reject) => {
    const server = createServer((socket) => socket.destroy())
    server.on('error', (error) => (errorCode(error) === 'EADDRINUSE' ? resolve(undefined) : reject(error)))
    server.listen(port, LOOPBACK, () => resolve(server))
  })
}

function close(server: Server): Promise<void> {
  return new Promise((resolve) => server.close(() => resolve()))
}
