/**
 * What runs attempts in a node's own care: the local worker, or a batch system. Each keeps the contract of
 * protocols/worker.ts. `onUp` and `onDown` alternate, the other calls come only between them, and none is made from
 * inside a method of the runner or after `stop`.
 */
import type { Logger } from 'pino'
import type { Blob, LogName, LogPage } from '../../protocols/files.ts'
import type { AttemptId } from '../../protocols/ids.ts'
import type { Outcome } from '../../protocols/outcome.ts'
import type { ToWorker } from '../../protocols/worker.ts'
import type { SiteFolder } from '../base/site-folder.ts'

export interface Runner {
  /** The caller must hold the site's lock. */
  start(): Promise<void>
  /** Dropped while down. */
  send(orders: ToWorker[]): void
  /** `onDown` and a new `onUp` follow, and all that is held is told again. */
  reconnect(): void
  /** Undefined while down, and for an attempt that is not held. At a log's end the page is empty. */
  readLog(attempt: AttemptId, log: LogName, offset: number): Promise<LogPage | undefined>
  /** Of a batch runner. Undefined if its last load is recent; otherwise it resolves after a new one. Never rejects. */
  refreshLoad?(): Promise<void> | undefined
  /** What the site's owner has to see to. */
  warnings(): string[]
  /** Leaves running tasks alone. */
  stop(): Promise<void>
}

export interface RunnerOptions {
  folder: SiteFolder
  log: Logger
  /** Called for every blob of an outcome before `onEnded`, and again later if it rejects. */
  adopt(file: string, blob: Blob, attempt: AttemptId): Promise<void>
  /** `onStarted` or `onEnded` follows for each held attempt that got that far. */
  onUp(held: AttemptId[]): void
  /** Tasks may well be running still: the next `onUp` tells. */
  onDown(): void
  onStarted(attempt: AttemptId): void
  onEnded(attempt: AttemptId, outcome: Outcome): void
}
