/**
 * What a worker knows of an attempt, for the worker after it: lines of JSON that add up to one record.
 * The first line is written before the task is spawned, so an attempt without a journal never started.
 * A folder is used again together with its journal, so each line names its attempt.
 * Nothing is synced. A power cut ends the task too, and recovery checks what it finds.
 */
import { appendFileSync, readFileSync } from 'node:fs'
import { basename } from 'node:path'
import type { Outcome } from '../../../protocols/outcome.ts'
import { errorCode, orElse } from '../../base/errors.ts'
import type { ProcessIdentity } from '../processes/process-table.ts'
import type { Traits } from '../processes/task-processes.ts'
import type { AttemptFolder } from './layout.ts'

export interface Journal extends Partial<Traits> {
  startedAtMs?: number
  /** The task's first process. */
  leader?: ProcessIdentity
  tmpLink?: string
  outcome?: Outcome
}

export function appendJournal(folder: AttemptFolder, entry: Journal): void {
  // The newline goes first, so that a line cut short by a full disk spoils no later one.
  appendFileSync(folder.journal, `\n${JSON.stringify({ attempt: basename(folder.root), ...entry })}`)
}

export function readJournal(folder: AttemptFolder): Journal | undefined {
  try {
    const attempt = basename(folder.root)
    const lines = readFileSync(folder.journal, 'utf8').split('\n').filter(Boolean)
    // A line that was cut short may be this attempt's.
    const entries = lines.map((line) => orElse({ attempt }, () => JSON.parse(line)))
    const own = entries.filter((entry) => entry.attempt === attempt)
    return own.length === 0 && lines.length > 0 ? undefined : Object.assign({}, ...own)
  } catch (error) {
    // A journal that cannot be read proves nothing, so its attempt counts as started.
    return errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR' ? undefined : {}
  }
}
