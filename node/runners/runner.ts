/** What every runner implements, and what a site gives it. kinds.ts lists the runners. */
import type { Stream } from '@libp2p/interface'
import type { Logger } from 'pino'
import type { Blob, LogName, LogPage } from '../../protocols/files.ts'
import type { AttemptId, JobId, Sha256, SiteId, WorkerId } from '../../protocols/ids.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import type { Machine, ToWorker } from '../../protocols/worker.ts'
import type { Event } from '../../src/model/events.ts'
import type { Check } from '../base/check.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import type { Isolation } from '../execution/probe/probe.ts'
import type { BlobStore } from '../files/blob-store.ts'
import type { SiteKey } from '../net/trust/site-key.ts'
import type { AuditRecord } from '../store/audit-log.ts'

/** A runner brings workers to the core: this machine, a batch system, or each machine that has joined. */
export interface Runner {
  /** The caller must hold the site's lock. */
  start(): Promise<void>
  /** Undefined if this runner has no such worker. */
  worker(id: WorkerId): Worker | undefined
  /** Each worker goes down, comes up again, and reports once more on all that it holds. */
  reconnect(): void
  /** Leaves running tasks alone. */
  stop(): Promise<void>
  /** What the site's owner has to see to. */
  warnings?(): string[]
  /** Undefined if the last `worker-load` is recent. Otherwise it resolves after a new one, and never rejects. */
  refreshLoad?(): Promise<void> | undefined
  /** Deletes the workers' cached copies of these files, whose job was deleted. */
  discard?(sha256s: Sha256[]): void
  /** Connects the site's file client to a source that this runner gave to `fetch`. Undefined for any other source. */
  openStream?(source: SiteId, protocol: string, signal: AbortSignal): Promise<Stream> | undefined
}

/** Keeps the contract of protocols/worker.ts, which test/node/runners/contract.ts checks. */
export interface Worker {
  /** Orders are dropped while the worker is down. */
  send(orders: ToWorker[]): void
  /** Undefined while the worker is down, and for an attempt that it does not hold. At a log's end the page is empty. */
  readLog(attempt: AttemptId, log: LogName, offset: number): Promise<LogPage | undefined>
}

export interface RunnerKind<Config> {
  open(config: Config, context: RunnerContext): Runner
  /** What the runner will offer, if that can be learnt before it starts. */
  describe?(config: Config, site: SiteConfig, folder: SiteFolder): Promise<Machine | undefined>
  /** The checks of `peerbatch doctor` that need no node. */
  check?(config: Config, site: SiteConfig, folder: SiteFolder): AsyncGenerator<Check>
}

export type RunnerEvent = Extract<Event, { type: `worker-${string}` | `attempt-${string}` }>

export interface RunnerContext {
  folder: SiteFolder
  config: SiteConfig
  key: SiteKey
  log: Logger
  /** How the node's own machine can isolate tasks. */
  isolation: Isolation
  /** An outcome's files must be in `blobs` before it is reported, and stay pinned until that is committed. */
  storage: {
    blobs: BlobStore
    pin(owner: unknown, hashes: Sha256[]): void
    unpin(owner: unknown): void
    /** Unpins, and deletes the files that no record holds. */
    letGo(owner: unknown): void
    makeRoom(): void
  }
  /**
   * For each worker `worker-up` and `worker-down` alternate, and the other events come only between them. Never call
   * this from inside a method of the runner. It resolves once the event is committed, or the commit has failed, in
   * which case `reconnect` follows. `worker-down` is committed before the call returns.
   */
  report(event: RunnerEvent): Promise<void>
  fetch(source: SiteId, job: JobId, blobs: Blob[], signal: AbortSignal): Promise<void>
  audit(entry: Omit<AuditRecord, 'atMs'>): void
  /** Whether the committed records place the attempt on the worker. */
  isOn(worker: WorkerId, attempt: AttemptId): boolean
  isInputOn(worker: WorkerId, sha256: Sha256): boolean
  /** Whether an instance or a pilot with this id may join. */
  expectsWorker(worker: WorkerId): boolean
  /** Whether any task waits for room at this site. */
  isRoomAwaited(): boolean
}
