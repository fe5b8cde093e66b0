/** A LocalRunner with its real worker process, in a scratch site folder that is cleaned up after the test. */

import { createHash, randomUUID } from 'node:crypto'
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { pino } from 'pino'
import { expect, onTestFinished } from 'vitest'
import { orElse } from '../../../node/base/errors.ts'
import { siteFolder } from '../../../node/base/site-folder.ts'
import { identify } from '../../../node/execution/processes/process-table.ts'
import { removeTree } from '../../../node/execution/task-files/remove-tree.ts'
import { filesOfCheckpoint } from '../../../node/execution/task-files/result-files.ts'
import { blobPath } from '../../../node/files/blob-path.ts'
import { LOCAL_WORKER, LocalRunner } from '../../../node/runners/local/local-runner.ts'
import { endLocalWorker, runningWorker } from '../../../node/runners/local/worker-process.ts'
import type { Runner, Worker } from '../../../node/runners/runner.ts'
import type { Log, TreeEntry } from '../../../protocols/files.ts'
import { AttemptId } from '../../../protocols/ids.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import { EMPTY_SHA256 } from '../../../protocols/tree.ts'
import type { Launch } from '../../../protocols/worker.ts'

export function scratchFolder(): string {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), 'peerbatch-')))
  onTestFinished(() => removeTree(dir))
  return dir
}

export const newAttempt = () => AttemptId.parse(randomUUID().replaceAll('-', ''))

export const PLAIN_LAUNCH = {
  env: {},
  inputs: [],
  gpuDevices: [],
  resources: { cpus: 1, memoryMiB: 0, gpus: 0, diskMiB: 0, nodes: 1 },
  origin: { site: 'lab', user: 'owner', isGuest: false },
}

export class TestRunner {
  readonly scratch = scratchFolder()
  readonly folder
  /** As in `up a b`, `down`, `started a` and `ended a`. */
  readonly events: string[] = []
  readonly outcomes = new Map<AttemptId, Outcome>()
  /** The content of each checkpoint's files, in the order in which they were taken. */
  readonly checkpoints: string[][] = []
  runner!: Runner
  id = LOCAL_WORKER
  /** Runs before each blob is stored. */
  beforeStore = async (_file: string) => {}

  constructor(name = 'site') {
    this.folder = siteFolder(join(this.scratch, name))
    onTestFinished(async () => {
      await this.runner?.stop()
      await endLocalWorker(this.folder)
    })
  }

  /** Starts a new runner on the folder, as a restarted node does. */
  async start(program?: string): Promise<this> {
    this.runner = new LocalRunner({
      program,
      folder: this.folder,
      log: pino({ level: 'silent' }),
      store: async (file, blob) => {
        await this.beforeStore(file)
        copyFileSync(file, this.#place(blob.sha256))
      },
      onUp: (held) => this.events.push(['up', ...held].join(' ')),
      onDown: () => this.events.push('down'),
      onStarted: (attempt) => this.events.push(`started ${attempt}`),
      onCheckpoint: (_attempt, checkpoint, folder) => {
        const files = filesOfCheckpoint(folder, checkpoint)
        orElse(0, () => this.checkpoints.push(files.map(({ file }) => readFileSync(file, 'utf8'))))
      },
      onEnded: (attempt, outcome) => {
        this.events.push(`ended ${attempt}`)
        this.outcomes.set(attempt, outcome)
      },
    })
    await this.runner.start()
    return this
  }

  send: Worker['send'] = (orders) => this.runner.worker(this.id).send(orders)
  readLog: Worker['readLog'] = (...page) => this.runner.worker(this.id).readLog(...page)

  /** `$OUT` is a folder for the task's side effects. */
  launch(launch: Partial<Launch>): AttemptId {
    const { attempt = newAttempt(), env, ...rest } = launch
    const whole = { ...PLAIN_LAUNCH, attempt, env: { OUT: this.scratch, ...env }, ...rest }
    this.send([{ type: 'run', launch: whole }])
    return attempt
  }

  async ended(attempt: AttemptId): Promise<Outcome> {
    await expect.poll(() => this.outcomes.has(attempt), { interval: 5 }).toBe(true)
    return this.outcomes.get(attempt) as Outcome
  }

  run(launch: Partial<Launch>): Promise<Outcome> {
    return this.ended(this.launch(launch))
  }

  input(path: string, content: string, executable?: boolean): TreeEntry {
    const sha256 = createHash('sha256').update(content).digest('hex')
    if (!existsSync(this.#place(sha256))) writeFileSync(this.#place(sha256), content, { mode: 0o444 })
    return { path, sha256, sizeBytes: Buffer.byteLength(content), executable }
  }

  blob(sha256: string): Buffer {
    // A store has the empty file without keeping it.
    const content = sha256 === EMPTY_SHA256 ? Buffer.alloc(0) : readFileSync(blobPath(this.folder.blobs, sha256))
    expect(createHash('sha256').update(content).digest('hex')).toBe(sha256)
    return content
  }

  text(log: Log | undefined): string {
    if (!log) return ''
    return String('base64' in log.content ? Buffer.from(log.content.base64, 'base64') : this.blob(log.content.sha256))
  }

  /** The stored content of each output, by path. */
  files({ outputs = [] }: Outcome): Record<string, string> {
    return Object.fromEntries(outputs.map(({ path, sha256 }) => [path, String(this.blob(sha256))]))
  }

  /** The lines that tasks have written to `$OUT/NAME`. */
  lines(name: string): string[] {
    const file = join(this.scratch, name)
    return existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : []
  }

  /** Those of the pids in `$OUT/pids` that still run. */
  survivors(): string[] {
    return this.lines('pids').filter((pid) => identify(Number(pid)))
  }

  worker(): number | undefined {
    return runningWorker(this.folder)?.pid
  }

  signalWorker(signal: NodeJS.Signals): void {
    process.kill(this.worker() ?? expect.unreachable('no worker runs'), signal)
  }

  #place(sha256: string): string {
    const path = blobPath(this.folder.blobs, sha256)
    mkdirSync(dirname(path), { recursive: true })
    return path
  }
}

export const startRunner = (name?: string) => new TestRunner(name).start()
