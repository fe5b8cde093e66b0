/** What tests of a running federation ask of its sites, again and again. */
import { createHash } from 'node:crypto'
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, beforeEach, expect, vi } from 'vitest'
import { parse, stringify } from 'yaml'
import type { JobSpecInput } from '../../node/app/client/index.ts'
import { siteFolder } from '../../node/base/site-folder.ts'
import { blobPath } from '../../node/files/blob-path.ts'
import { PATIENCE_MS } from './patience.ts'
import { startTestnet, type TestSite, type TestTestnet } from './testnet.ts'

const LOG_RECORDS_SHOWN = 10

export function sha256(content: string | Buffer) {
  return createHash('sha256').update(content).digest('hex')
}

/** The lines of a file that tasks append to. */
export function linesOf(file: string) {
  return existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : []
}

export function only(...sites: Site[]) {
  return { sites: sites.map((site) => site.name) }
}

export class Site {
  readonly #federation: Federation
  readonly #index: number

  constructor(federation: Federation, index: number) {
    this.#federation = federation
    this.#index = index
  }

  get #entry() {
    return this.#federation.testnet.sites[this.#index] as TestSite
  }

  get name() {
    return this.#entry.name
  }

  get pid() {
    return this.#entry.pid
  }

  get url() {
    return this.#entry.url
  }

  get client() {
    return this.#entry.client
  }

  get folder() {
    return siteFolder(this.#entry.dir)
  }

  cli(...args: string[]) {
    return this.#federation.testnet.cli(this.#index, args)
  }

  stop() {
    return this.#federation.testnet.stop(this.#index)
  }

  kill() {
    return this.#federation.testnet.kill(this.#index)
  }

  start() {
    return this.#federation.testnet.start(this.#index)
  }

  /** Restarts the node with these keys of site.yaml replaced. */
  async reconfigure(keys: object) {
    await this.stop()
    writeFileSync(this.folder.config, stringify({ ...parse(readFileSync(this.folder.config, 'utf8')), ...keys }))
    await this.start()
  }

  async neighbours() {
    const { peers } = await this.client.call('peer.list', {})
    return peers.filter((peer) => peer.connected).map((peer) => peer.name)
  }

  async meet(...others: Site[]) {
    const names = others.map((other) => other.name)
    // Unlike `expect.poll`, this may be used in a hook.
    await vi.waitFor(async () => expect(await this.neighbours()).toEqual(expect.arrayContaining(names)), PATIENCE_MS)
  }

  async upload(path: string, content: string | Buffer) {
    const file = this.#federation.scratch('upload')
    writeFileSync(file, content)
    return { path, sha256: (await this.client.upload(file)).sha256 }
  }

  blobPath(hash: string) {
    return blobPath(this.folder.blobs, hash)
  }

  has(hash: string) {
    return existsSync(this.blobPath(hash))
  }

  async submit(spec: JobSpecInput) {
    return new Job(this, (await this.client.call('job.submit', { spec })).jobId)
  }

  /** Submits a job, and waits for it to end as it should. */
  async run(spec: JobSpecInput, state = 'succeeded') {
    const job = await this.submit(spec)
    await job.ends(state)
    return job
  }

  async warnings() {
    return (await this.client.call('site.status', {})).warnings.join('\n')
  }

  logRecords() {
    const lines = linesOf(join(this.folder.root, 'node.log'))
    return lines.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line))
  }
}

export class Job {
  readonly home: Site
  readonly id: string

  constructor(home: Site, id: string) {
    this.home = home
    this.id = id
  }

  status() {
    return this.home.client.call('job.get', { jobId: this.id })
  }

  async ends(state = 'succeeded', timeoutSeconds = PATIENCE_MS / 1000) {
    const status = await this.home.client.call('job.wait', { jobId: this.id, timeoutSeconds })
    expect(status.state, JSON.stringify(status)).toBe(state)
    return status
  }

  async reaches(counts: object) {
    await expect.poll(() => this.status()).toMatchObject({ counts })
  }

  async tasks() {
    return (await this.home.client.call('job.tasks', { jobId: this.id, limit: 10_000 })).tasks
  }

  /** Those of the first task that has ended. */
  async outputs() {
    return (await this.home.client.call('job.outputs', { jobId: this.id })).tasks[0]?.files ?? []
  }

  /** Every page that there is so far. */
  async log(which: { index?: number; attempt?: number; log?: 'stdout' | 'stderr' } = {}) {
    let text = ''
    for (let offset = 0, more = true; more; ) {
      const page = await this.home.client.call('task.logs', { jobId: this.id, ...which, offset })
      text += page.text
      offset = page.nextOffset
      more = page.more
    }
    return text
  }

  async history() {
    const { events } = await this.home.client.call('job.explain', { jobId: this.id })
    return events.map((event) => event.text).join('\n')
  }

  cancel() {
    return this.home.client.call('job.cancel', { jobId: this.id })
  }

  delete() {
    return this.home.client.call('job.delete', { jobId: this.id })
  }
}

export class Federation {
  testnet!: TestTestnet

  /** Counted from 1, as in the sites' names. */
  site(number: number) {
    return new Site(this, number - 1)
  }

  /** A path that is not yet taken, and goes with the testnet. */
  scratch(name: string) {
    return join(mkdtempSync(join(this.testnet.dir, 'scratch-')), name)
  }

  /** `wait` is a line of shell that holds a task until `open`. */
  gate() {
    const file = this.scratch('gate')
    return { wait: `until [ -e '${file}' ]; do sleep 0.05; done`, open: () => writeFileSync(file, '') }
  }
}

/** One testnet for all the tests of a file or a `describe`. */
export function sharedFederation(shape: Parameters<typeof startTestnet>[0]) {
  const federation = new Federation()
  beforeAll(async () => {
    federation.testnet = await startTestnet(shape)
  })
  beforeEach(({ onTestFailed }) =>
    onTestFailed(() => {
      const records = shape.cpus.flatMap((_, at) =>
        federation
          .site(at + 1)
          .logRecords()
          .slice(-LOG_RECORDS_SHOWN),
      )
      console.error(`The nodes' logs end:\n${records.map((record) => JSON.stringify(record)).join('\n')}`)
    }),
  )
  afterAll(() => federation.testnet?.down())
  return federation
}
