/** Making files and their names survive a power cut. */
import { open } from 'node:fs/promises'

export async function syncPath(path: string): Promise<void> {
  const handle = await open(path, 'r')
  try {
    await handle.sync()
  } finally {
    await handle.close()
  }
}

/** Syncs one folder for many callers. A sync covers only what came before it, so callers share the next, never a running one. */
export class FolderSync {
  readonly #folder: string
  #running: Promise<unknown> = Promise.resolve()
  #next: Promise<void> | undefined

  constructor(folder: string) {
    this.#folder = folder
  }

  sync(): Promise<void> {
    if (this.#next) return this.#next
    const next = this.#running.then(() => {
      this.#next = undefined
      return syncPath(this.#folder)
    })
    this.#next = next
    this.#running = next.catch(() => {})
    return next
  }
}
