/** A BatchRunner on a real cluster, with all that tests ask of the local one. */
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, readdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { pino } from 'pino'
import { vi } from 'vitest'
import { blobPath } from '../../../node/files/blob-path.ts'
import { BatchRunner } from '../../../node/runners/batch/batch-runner.ts'
import { commandRunner } from '../../../node/runners/batch/commands.ts'
import { openQueue } from '../../../node/runners/batch/systems.ts'
import { IsolationConfig } from '../../../protocols/isolation.ts'
import { type BatchRunnerConfig, Runner, runnerName } from '../../../protocols/runners.ts'
import type { Load, Machine } from '../../../protocols/worker.ts'
import { TestRunner } from '../../node/runners/test-runner.ts'
import { PATIENCE_MS } from '../../support/patience.ts'
import type { Cluster } from './cluster.ts'

export interface Settings {
  runner?: object
  guests?: object
  isolation?: string | object
}

export class TestBatchRunner extends TestRunner {
  override readonly scratch
  /** The cluster, as another of its users has it. */
  readonly queue
  machine?: Machine
  load?: Load
  /** How many polls have ended. */
  polls = 0
  /** Keeps the listings coming while the runner has no job. */
  isRoomAwaited = true
  readonly #config
  readonly #terms

  constructor(cluster: Cluster, { runner, guests, isolation = 'none' }: Settings = {}) {
    super()
    this.scratch = mkdtempSync(join(cluster.shared, 'test '))
    chmodSync(this.scratch, 0o777)
    const folder = join(this.scratch, 'jobs')
    this.#config = Runner.parse({ ...cluster.runner, folder, pollEvery: '0.5s', ...runner }) as BatchRunnerConfig
    this.id = runnerName(this.#config)
    this.#terms = { guests: { sites: 'all', ...guests }, isolation: IsolationConfig.parse(isolation), secrets: [] }
    this.queue = openQueue(this.#config, commandRunner(cluster.runner.submitPrefix))
  }

  override async start() {
    this.runner = new BatchRunner({
      folder: this.folder,
      log: pino({ level: 'silent' }),
      config: this.#config,
      terms: this.#terms,
      labels: {},
      store: async (file, { sha256 }) => {
        const path = blobPath(this.folder.blobs, sha256)
        mkdirSync(dirname(path), { recursive: true })
        copyFileSync(file, path)
      },
      onUp: (held, machine) => {
        this.machine = machine
        this.events.push(['up', ...held].join(' '))
      },
      onDown: () => this.events.push('down'),
      onStarted: (attempt) => this.events.push(`started ${attempt}`),
      onEnded: (attempt, outcome) => {
        this.events.push(`ended ${attempt}`)
        this.outcomes.set(attempt, outcome)
      },
      onQueued: () => {},
      isRoomAwaited: () => this.isRoomAwaited,
      onLoad: (load) => {
        this.load = load
        this.polls++
      },
    })
    await this.runner.start()
    // A start waits only so long for the cluster's first answer, and until then orders are dropped.
    await vi.waitUntil(() => this.machine || this.runner.warnings().length > 0, PATIENCE_MS)
    return this
  }

  /** Somebody else's job, which ends when the gate opens. */
  occupy(cpus: number, timeSeconds?: number) {
    const script = join(this.scratch, 'stranger')
    writeFileSync(script, `#!/bin/sh\nuntil [ -e '${this.scratch}/gate' ]; do sleep 0.2; done\n`)
    const log = join(this.scratch, 'stranger.log')
    return this.queue.submit({
      name: 'stranger',
      script,
      log,
      cpus,
      memoryMiB: 0,
      gpus: 0,
      nodes: 1,
      timeSeconds,
      options: [],
    })
  }

  /** The attempt's jobs that have not ended. */
  async jobs(attempt: string) {
    return (await this.queue.list()).filter(({ name, state }) => name.includes(attempt) && state !== 'ended')
  }

  jobFolders() {
    return readdirSync(this.#config.folder as string)
  }
}
