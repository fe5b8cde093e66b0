/**
 * What the local and batch runners share: each is one worker, whose results lie on a disk that the node can read.
 * The worker keeps its own copies of an attempt's files until it is told to forget it, so unpinning never loses one.
 */

import type { Logger } from 'pino'
import type { Checkpoint } from '../../protocols/checkpoint.ts'
import type { Blob } from '../../protocols/files.ts'
import type { AttemptId, WorkerId } from '../../protocols/ids.ts'
import type { Outcome } from '../../protocols/outcome.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { filesOfCheckpoint, type ResultFolder } from '../execution/task-files/result-files.ts'
import type { RunnerContext } from './runner.ts'

export interface SingleWorkerOptions {
  folder: SiteFolder
  log: Logger
  /** Links or copies a file into the store. Called for every file of an outcome before `onEnded`, and again if it rejects. */
  store(file: string, blob: Blob, attempt: AttemptId): Promise<void>
  /** Tasks may well be running still: the next `onUp` tells. */
  onDown(): void
  onStarted(attempt: AttemptId): void
  /** Its files lie in the attempt's folder until the next one replaces them. */
  onCheckpoint?(attempt: AttemptId, checkpoint: Checkpoint, folder: ResultFolder): void
  onEnded(attempt: AttemptId, outcome: Outcome): void
  onForgotten?(attempt: AttemptId): void
}

export function reportingAs(worker: WorkerId, { folder, log, storage, report }: RunnerContext): SingleWorkerOptions {
  const pinned = new Set<AttemptId>()
  const letGo = (attempt: AttemptId): void => void (pinned.delete(attempt) && storage.letGo(attempt))
  return {
    folder,
    log,
    store(file, blob, attempt): Promise<void> {
      pinned.add(attempt)
      storage.pin(attempt, [blob.sha256])
      return storage.blobs.adopt(file, blob)
    },
    onDown(): void {
      void report({ type: 'worker-down', worker })
      for (const attempt of pinned) letGo(attempt)
    },
    onStarted: (attempt) => void report({ type: 'attempt-started', attempt }),
    async onCheckpoint(attempt, checkpoint, from): Promise<void> {
      const files = filesOfCheckpoint(from, checkpoint)
      storage.pin(
        files,
        files.map(({ blob }) => blob.sha256),
      )
      try {
        for (const { file, blob } of files) await storage.blobs.adopt(file, blob)
        await report({ type: 'attempt-checkpointed', attempt, checkpoint })
      } catch (err) {
        log.info({ err, attempt }, 'a checkpoint could not be stored, and the next will take its place')
      }
      storage.letGo(files)
    },
    onEnded(attempt, outcome): void {
      if (outcome.noRoom) storage.makeRoom()
      void report({ type: 'attempt-ended', attempt, outcome }).then(() => letGo(attempt))
    },
    onForgotten: letGo,
  }
}
