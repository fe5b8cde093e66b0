/**
 * A testnet's slow links, as one process with a proxy in front of each site. A site listens behind its proxy, and
 * announces the proxy's port. Both ports stay the same for as long as the testnet's folder exists.
 */

import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { freePort } from '../../node/app/setup/free-port.ts'
import { readJson, writeJson } from '../../node/base/durable-file.ts'
import { packagePath } from '../../node/base/package-path.ts'
import { endProcess } from '../../node/execution/processes/end-process.ts'
import { isAlive, type ProcessIdentity } from '../../node/execution/processes/process-table.ts'
import { startDetached } from '../detached-process.ts'
import type { SiteNode } from '../site-node.ts'
import type { LinkConditions } from './slow-link.ts'

const MAIN = packagePath('dist/testnet/links/main.js')

export interface Ports {
  announced: number
  listening: number
}

interface LinksRecord {
  conditions: LinkConditions
  /** By the site's name. */
  ports: Record<string, Ports>
  process?: ProcessIdentity
}

export class DetachedLinks {
  readonly #dir: string
  readonly #record: string
  readonly #log: string

  constructor(dir: string) {
    this.#dir = dir
    this.#record = join(dir, 'testnet-links.json')
    this.#log = join(dir, 'testnet-links.log')
  }

  /** Undefined if the testnet's sites reach each other directly. */
  read(): LinksRecord | undefined {
    return readJson<LinksRecord>(this.#record)
  }

  /** Gives each site its ports, if the testnet has slow links or is to get them. Call it while they are stopped. */
  async plan(sites: SiteNode[], wanted: LinkConditions | undefined): Promise<void> {
    const { conditions, ports = {} } = this.read() ?? {}
    if (!wanted && !conditions) return
    const newPort = (): Promise<number> => freePort('127.0.0.1', { owner: this.#dir })
    for (const site of sites) {
      // Other sites have stored the port of one that is there already, so its proxy takes that over.
      ports[site.name] ??= { announced: (await portOf(site)) ?? (await newPort()), listening: await newPort() }
    }
    writeJson(this.#record, { conditions: wanted ?? conditions, ports })
  }

  /** Resolves once they serve. If they run already, they are left as they are. */
  async start(): Promise<void> {
    const record = this.read()
    if (!record || (record.process && isAlive(record.process))) return
    await startDetached({
      title: "the proxy of the testnet's links",
      main: MAIN,
      dir: this.#dir,
      logFile: this.#log,
      remember: (process) => writeJson(this.#record, { ...record, process }),
    })
  }

  async stop(): Promise<void> {
    const running = this.read()?.process
    if (running) await endProcess(running)
  }

  erase(): void {
    for (const file of [this.#record, this.#log]) rmSync(file, { force: true })
  }
}

async function portOf(site: SiteNode): Promise<number | undefined> {
  if (!site.isEnrolled()) return undefined
  const { readSiteConfig } = await import('../../node/documents/site-file.ts')
  const { listen } = readSiteConfig(site.folder)
  return listen === 'none' ? undefined : listen.port
}
