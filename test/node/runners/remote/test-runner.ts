/** The remote runner on loopback, with one joined worker. The site around it is a stand-in. */
import '../../../../node/base/polyfill.ts'
import { join } from 'node:path'
import { pino } from 'pino'
import { expect, onTestFinished } from 'vitest'
import { freePort } from '../../../../node/app/setup/free-port.ts'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { BlobStore } from '../../../../node/files/blob-store.ts'
import { FileClient } from '../../../../node/files/file-client.ts'
import { generateSiteKey } from '../../../../node/net/trust/site-key.ts'
import { openRunners } from '../../../../node/runners/kinds.ts'
import { describeMachine } from '../../../../node/runners/machine.ts'
import { Agent } from '../../../../node/runners/remote/agent/agent.ts'
import { tokenFor } from '../../../../node/runners/remote/token-issuer.ts'
import type { RunnerContext, RunnerEvent } from '../../../../node/runners/runner.ts'
import { SiteConfig } from '../../../../protocols/site-config.ts'
import { TestRunner } from '../test-runner.ts'

const log = pino({ level: 'silent' })

export class TestRemoteRunner extends TestRunner {
  override id = 'w-test'
  /** The attempts that the node's records place on another worker. */
  readonly elsewhere = new Set<string>()
  readonly workerFolder = siteFolder(join(this.scratch, 'worker'))
  /** Runs before the files of each outcome are fetched. */
  beforeFetch = async () => {}
  /** Stands for the commit of each event. */
  commit = async () => {}
  readonly leases: unknown[] = []
  #context?: RunnerContext

  get key() {
    return this.#context.key
  }

  override async start() {
    const isFirst = !this.#context
    this.#context ??= await this.#makeContext()
    this.runner = openRunners(this.#context)[0]
    const seen = this.events.length
    await this.runner.start()
    if (isFirst) await this.#join(this.#context)
    await expect.poll(() => this.events.slice(seen).some((event) => event.startsWith('up'))).toBe(true)
    return this
  }

  async #makeContext() {
    const workers = { listen: `127.0.0.1:${await freePort('127.0.0.1', { owner: this.scratch })}` }
    const settings = { name: 'lab', listen: 'none', rpc: { listen: '127.0.0.1:1' }, runners: [], workers }
    const blobs = await BlobStore.open(this.folder.blobs)
    const files = new FileClient({ blobs, log, openStream: (...to) => this.runner.openStream(...to) })
    return {
      folder: this.folder,
      config: SiteConfig.parse(settings),
      key: await generateSiteKey(),
      log,
      storage: { blobs, pin() {}, unpin() {}, letGo() {} },
      report: (event) => {
        this.#note(event)
        return this.commit()
      },
      fetch: (...request) => this.beforeFetch().then(() => files.fetch(...request)),
      isOn: (_worker, attempt) => !this.elsewhere.has(attempt),
      isInputOn: () => true,
      expectsWorker: () => true,
    }
  }

  async #join(context: RunnerContext) {
    const folder = this.workerFolder
    const machine = describeMachine({ kind: 'local', gpus: 0 }, {}, folder.work)
    const token = tokenFor(context, this.id)
    const onLease = (...lease) => this.leases.push(lease)
    const agent = await Agent.create({ token, folder, machine, isolation: 'none', log, onLease })
    const stop = new AbortController()
    const running = agent.run(stop.signal)
    onTestFinished(() => {
      stop.abort()
      return running
    })
  }

  #note(event: RunnerEvent) {
    if (event.type === 'worker-up') this.events.push(['up', ...event.held].join(' '))
    if (event.type === 'worker-down') this.events.push('down')
    if (event.type === 'attempt-started') this.events.push(`started ${event.attempt}`)
    if (event.type !== 'attempt-ended') return
    this.events.push(`ended ${event.attempt}`)
    this.outcomes.set(event.attempt, event.outcome)
  }
}
