/** Listens on the socket that the local worker dials, however deep the site's folder lies. */
import { once } from 'node:events'
import { chmodSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import type { Server } from 'node:net'
import { join, relative } from 'node:path'
import { SOCKET_NAME, type WorkerFolder } from '../../execution/worker/layout.ts'

/** The kernel has room for 108 bytes, or 104 on macOS, and a longer path is silently cut. */
const MAX_SOCKET_PATH_BYTES = 100

/** Replaces the socket of an earlier node, so the caller must hold the site's lock. */
export async function listenForWorker(server: Server, folder: WorkerFolder): Promise<void> {
  mkdirSync(folder.root, { recursive: true })
  chmodSync(folder.root, 0o700)
  const socket = join(folder.root, SOCKET_NAME)
  rmSync(socket, { force: true })
  const listen = async (path: string): Promise<void> => void (await once(server.listen({ path }), 'listening'))

  const fits = (path: string): boolean => Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES
  const short = [socket, relative('.', socket)].find(fits)
  if (short) return listen(short)

  // Not the system's temporary folder, whose path may be long too.
  const detour = mkdtempSync('/tmp/peerbatch-')
  try {
    symlinkSync(folder.root, join(detour, 'link'))
    await listen(join(detour, 'link', SOCKET_NAME))
  } finally {
    rmSync(detour, { recursive: true })
  }
}
