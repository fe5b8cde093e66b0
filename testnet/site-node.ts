/**
 * One site of a testnet, and its node's process.
 * A file in the site's folder marks it as a testnet's, and names the process by pid and start, so that a pid that has
 * since gone to a stranger is never signalled.
 */

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, existsSync, openSync, readFileSync } from 'node:fs'
import { devNull } from 'node:os'
import { basename, join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import { Client } from '../node/app/client/index.ts'
import { readJson, writeJson } from '../node/base/durable-file.ts'
import { ActionError } from '../node/base/errors.ts'
import { packagePath } from '../node/base/package-path.ts'
import { type Endpoint, type SiteFolder, siteFolder } from '../node/base/site-folder.ts'
import { endProcess } from '../node/execution/processes/end-process.ts'
import { identify, isAlive, type ProcessIdentity } from '../node/execution/processes/process-table.ts'

export const CLI = packagePath('bin/peerbatch.js')

/** Only catches hangs: many nodes that start at once on a busy machine are slow. */
const PATIENCE_MS = 120_000
const CALL_TIMEOUT_MS = 5_000
const POLL_MS = 50
const LOG_LINES_SHOWN = 20

/** A site as testnet.json lists it. */
export interface SiteEntry {
  name: string
  dir: string
  pid: number
  url: string
  token: string
}

interface NodeRecord {
  url?: string
  usesStandIn?: boolean
  node?: ProcessIdentity
}

export class SiteNode {
  readonly name: string
  readonly folder: SiteFolder
  readonly #log: string
  readonly #record: string

  constructor(dir: string) {
    this.folder = siteFolder(dir)
    this.name = basename(dir)
    this.#log = join(this.folder.root, 'node.log')
    this.#record = join(this.folder.root, 'testnet-node.json')
  }

  isEnrolled(): boolean {
    return existsSync(this.#record)
  }

  enrol(url: string, { usesStandIn = false } = {}): void {
    writeJson(this.#record, { url, usesStandIn })
  }

  entry(): SiteEntry {
    const { url = '', node } = this.#read()
    const token = readFileSync(this.folder.token, 'utf8').trim()
    return { name: this.name, dir: this.folder.root, pid: node?.pid ?? 0, url, token }
  }

  /** The node's process, even if it was started by hand. */
  async running(): Promise<ProcessIdentity | undefined> {
    const { node } = this.#read()
    if (node && isAlive(node)) return node
    const pid = await this.#servingPid()
    return pid === undefined ? undefined : identify(pid)
  }

  /** Resolves once the node serves. One that runs already is left as it is. */
  async start(signal?: AbortSignal): Promise<void> {
    // A node that was killed a moment ago may still be there, but will never serve.
    const earlier = await this.running()
    if (earlier && (await this.#comesToServe(earlier, signal))) return
    const node = await this.#spawn()
    if (!node || !(await this.#comesToServe(node, signal))) throw this.#failure('exited before it served')
  }

  /** Ends the node alone: its worker and tasks run on. */
  async stop(): Promise<void> {
    const node = await this.running()
    if (node) await endProcess(node)
  }

  async awaitNeighbours(count: number, signal: AbortSignal): Promise<void> {
    const found = await this.#until(this.#read().node, `did not find ${count} neighbours`, signal, async () => {
      const answer = await this.#ask((client, options) => client.call('peer.list', {}, options))
      return (answer?.peers.filter((peer) => peer.connected).length ?? -1) >= count
    })
    if (!found) throw this.#failure('exited before it found its neighbours')
  }

  async #spawn(): Promise<ProcessIdentity | undefined> {
    const log = openSync(this.#log, 'a')
    const args = [CLI, 'start', '--dir', this.folder.root]
    const env = this.#read().usesStandIn ? withoutAws(process.env) : process.env
    const child = spawn(process.execPath, args, { env, detached: true, stdio: ['ignore', log, log] })
    closeSync(log)
    if (child.pid === undefined) throw (await once(child, 'error'))[0]
    child.unref()
    const node = identify(child.pid)
    try {
      if (node) this.#remember(node)
    } catch (error) {
      child.kill('SIGKILL')
      throw error
    }
    return node
  }

  async #comesToServe(node: ProcessIdentity, signal?: AbortSignal): Promise<boolean> {
    const serves = await this.#until(node, 'did not serve', signal, async () => (await this.#servingPid()) === node.pid)
    if (serves) this.#remember(node)
    return serves
  }

  /** False if the node exits first. */
  async #until(
    node: ProcessIdentity | undefined,
    otherwise: string,
    signal: AbortSignal | undefined,
    holds: () => Promise<boolean>,
  ): Promise<boolean> {
    const startedMs = performance.now()
    const waitedMs = (): number => performance.now() - startedMs
    // It polls ever less often, because thirty sites' polls would slow the very start that they wait for.
    for (; node && isAlive(node); await delay(Math.max(POLL_MS, waitedMs() / 20))) {
      signal?.throwIfAborted()
      if (await holds()) return true
      if (waitedMs() > PATIENCE_MS) throw this.#failure(`${otherwise} within ${PATIENCE_MS / 1000}s`)
    }
    return false
  }

  /** node.json may be a dead node's, so its pid counts only once this site's token is accepted there. */
  async #servingPid(): Promise<number | undefined> {
    const answer = await this.#ask((client, options) => client.call('site.status', {}, options))
    return answer && readJson<Endpoint>(this.folder.endpoint)?.pid
  }

  async #ask<T>(call: (client: Client, options: { signal: AbortSignal }) => Promise<T>): Promise<T | undefined> {
    try {
      return await call(Client.fromFolder(this.folder.root), { signal: AbortSignal.timeout(CALL_TIMEOUT_MS) })
    } catch {
      return undefined
    }
  }

  #failure(what: string): ActionError {
    const lines = readFileSync(this.#log, 'utf8').trimEnd().split('\n').slice(-LOG_LINES_SHOWN)
    return new ActionError(`the node of ${this.name} ${what}. The end of ${this.#log}:\n${lines.join('\n')}`)
  }

  #read(): NodeRecord {
    return readJson<NodeRecord>(this.#record) ?? {}
  }

  #remember(node: ProcessIdentity): void {
    writeJson(this.#record, { ...this.#read(), node })
  }
}

/** Whatever site.yaml comes to say, a node with this environment finds no account of its owner's. */
function withoutAws(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return {
    ...Object.fromEntries(Object.entries(env).filter(([name]) => !name.startsWith('AWS_'))),
    AWS_ACCESS_KEY_ID: 'stand-in',
    AWS_SECRET_ACCESS_KEY: 'stand-in',
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
  }
}
