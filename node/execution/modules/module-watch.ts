/** Keeps a machine's list of modules up to date, in the background. */

import '../../base/polyfill.ts'
import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { readdir, stat, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import type { Logger } from 'pino'
import { ModuleCatalog } from '../../../protocols/worker.ts'
import { errorMessage, orElse } from '../../base/errors.ts'
import { listModules } from './listing.ts'

/** The folders of module files are looked at this often, and the module system is asked only if they have changed. */
const LOOK_MS = 2_000
/** It is asked this often in any case, as a profile may come to name other folders. */
const LIST_MS = 900_000
/** A look or a listing is repeated only after this many times as long as it took, which spares a shared disk. */
const REST_FACTOR = 100

interface ModuleWatchOptions {
  /** Holds the last list, so that after a restart no queued task is given back for want of its modules. */
  file: string
  /** A batch runner's. */
  setup?: string
  log: Logger
  onChange(catalog: ModuleCatalog): void
}

export class ModuleWatch {
  catalog: ModuleCatalog = { modules: [], moduleBranches: [] }
  readonly #options: ModuleWatchOptions
  readonly #stopped = new AbortController()
  readonly #firstListing = Promise.withResolvers<void>()

  constructor(options: ModuleWatchOptions) {
    this.#options = options
  }

  /** Resolves once the module system has been asked for the first time, whatever it said. */
  get listed(): Promise<void> {
    return this.#firstListing.promise
  }

  start(): void {
    if (process.env.PEERBATCH_MODULES === 'none') return this.#firstListing.resolve()
    const { file, log } = this.#options
    this.catalog = orElse(this.catalog, () => ModuleCatalog.parse(JSON.parse(readFileSync(file, 'utf8'))))
    this.#watch().catch((err) => this.#stopped.signal.aborted || log.error({ err }, 'the watch on modules broke'))
  }

  stop(): void {
    this.#stopped.abort()
  }

  async #watch(): Promise<never> {
    const { signal } = this.#stopped
    let folders: string[] = []
    let listed: string | undefined
    let listAtMs = 0
    for (;;) {
      const [beganAtMs, beganMs] = [Date.now(), performance.now()]
      const seen = await fingerprint(folders)
      const lookedMs = performance.now()
      if (seen !== listed || lookedMs > listAtMs) {
        const before = folders
        folders = (await this.#list()) ?? folders
        this.#firstListing.resolve()
        listAtMs = performance.now() + Math.max(LIST_MS, REST_FACTOR * (performance.now() - lookedMs))
        // What changed during the listing must count as a change at the next look.
        listed = folders.join() === before.join() ? seen : await fingerprint(folders, beganAtMs)
      }
      await delay(Math.max(LOOK_MS, REST_FACTOR * (lookedMs - beganMs)), undefined, { signal, ref: false })
    }
  }

  /** Resolves to the folders of module files. After a failure the last list stands. */
  async #list(): Promise<string[] | undefined> {
    const { file, setup, log, onChange } = this.#options
    const { signal } = this.#stopped
    try {
      const { catalog, folders } = await listModules({ setup, signal })
      const text = JSON.stringify(catalog)
      if (signal.aborted || text === JSON.stringify(this.catalog)) return folders
      this.catalog = catalog
      log.info({ modules: catalog.modules.length, branches: catalog.moduleBranches.length }, 'listed the modules')
      onChange(catalog)
      await writeFile(file, text).catch((err) => log.debug({ err }, 'cannot store the list of modules'))
      return folders
    } catch (error) {
      if (!signal.aborted) log.warn({ reason: errorMessage(error) }, 'cannot list the environment modules')
      return undefined
    }
  }
}

/** Changes when a file comes or goes in these folders, or below. It leaves out the folders that changed after `untilMs`. */
async function fingerprint(tops: string[], untilMs = Infinity): Promise<string> {
  const hash = createHash('sha256')
  const visit = async (folder: string): Promise<void> => {
    const stats = await stat(folder).catch(() => undefined)
    if (!stats || stats.ctimeMs > untilMs) return
    hash.update(`${folder} ${stats.ctimeMs}\n`)
    for (const entry of await readdir(folder, { withFileTypes: true }).catch(() => [])) {
      if (entry.isDirectory() && !entry.name.startsWith('.')) await visit(join(folder, entry.name))
    }
  }
  for (const top of tops) await visit(top)
  return hash.digest('hex')
}
