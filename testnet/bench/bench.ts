/** What one benchmark sets up, so that all of it is taken down however the benchmark ends. */
import { mkdtempSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Client } from '../../node/client/index.ts'
import { ActionError } from '../../node/errors.ts'
import { removeTree } from '../../node/worker/remove-tree.ts'
import type { JobSpecInput } from '../../protocols/job-spec.ts'
import { type Shape, Testnet } from '../testnet.ts'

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

  /** Real nodes on loopback, with a client for each site. */
  async federation(shape: Shape): Promise<{ testnet: Testnet; home: Client; clients: Client[] }> {
    const testnet = new Testnet(this.folder())
    this.defer(() => testnet.down())
    const clients = (await testnet.up(shape, this.signal)).map((site) => new Client(site))
    return { testnet, home: clients[0] as Client, clients }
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
