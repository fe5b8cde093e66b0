/** What one benchmark sets up, so that all of it is taken down however the benchmark ends. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { parse, stringify } from 'yaml'
import type { JobSpecInput } from '../../node/app/client/index.ts'
import { Client } from '../../node/app/client/index.ts'
import { ActionError } from '../../node/base/errors.ts'
import { removeTree } from '../../node/execution/task-files/remove-tree.ts'
import { type Cluster, startCluster } from '../batch-systems/cluster.ts'
import type { SiteEntry, SiteNode } from '../site-node.ts'
import { type Layout, Testnet } from '../testnet.ts'

export class Bench {
  /** Aborts at Ctrl-C. */
  readonly signal: AbortSignal
  readonly #cleanups: (() => unknown)[] = []

  constructor(signal: AbortSignal) {
    this.signal = signal
  }

  /** Cleanups run last first. */
  defer(cleanup: () => unknown): void {
    this.#cleanups.push(cleanup)
  }

  /** It is on the disk of TMPDIR, whose speed is part of most figures. */
  folder(): string {
    const dir = mkdtempSync(join(tmpdir(), 'peerbatch-bench-'))
    this.defer(() => removeTree(dir))
    return dir
  }

  /** Real nodes on loopback, with a client of the first. */
  async federation(layout: Layout): Promise<{ testnet: Testnet; home: Client; pids: number[] }> {
    const testnet = new Testnet(this.folder())
    this.defer(() => testnet.down())
    const sites = await testnet.up(layout, this.signal)
    return { testnet, home: new Client(sites[0] as SiteEntry), pids: sites.map(({ pid }) => pid) }
  }

  /** Restarts one of a testnet's sites, or else its last, with these keys of site.yaml replaced. */
  async reconfigure(testnet: Testnet, keys: object, site = testnet.sites().at(-1) as SiteNode): Promise<void> {
    const sites = testnet.sites()
    await site.stop()
    writeFileSync(site.folder.config, stringify({ ...parse(readFileSync(site.folder.config, 'utf8')), ...keys }))
    await site.start(this.signal)
    for (const each of sites) await each.awaitNeighbours(sites.length - 1, this.signal)
  }

  /** A private Slurm with one compute host, tuned to start jobs at once. */
  async slurm(): Promise<Cluster> {
    if (process.getuid?.() !== 0)
      throw new ActionError('a private Slurm needs root: run as root, or name other benchmarks')
    const cluster = await startCluster('slurm')
    this.defer(() => cluster.stop())
    return cluster
  }

  /** Runs a yardstick, with what it prints left unread. Throws unless it succeeds. */
  async shell(script: string): Promise<void> {
    const child = spawn('sh', ['-ec', script], { stdio: ['ignore', 'ignore', 'inherit'], signal: this.signal })
    const [code] = await once(child, 'exit')
    if (code !== 0) throw new ActionError(`\`${script}\` failed: docs/performance.md lists what the benchmarks need`)
  }

  /** Submits a job and waits for it. Throws unless it succeeds. */
  async complete(home: Client, spec: JobSpecInput): Promise<void> {
    const { jobId } = await home.call('job.submit', { spec })
    const { state } = await home.call('job.wait', { jobId, timeoutSeconds: 3_600 }, { signal: this.signal })
    if (state !== 'succeeded') throw new ActionError(`the benchmark's job ${jobId} is ${state}`)
  }

  /** Takes down all that was set up so far. */
  async clear(): Promise<void> {
    const cleanup = this.#cleanups.pop()
    if (!cleanup) return
    try {
      await cleanup()
    } finally {
      await this.clear()
    }
  }
}
