/**
 * The steps of a delivery that cannot be told from the files afterwards. Each is on disk before it is taken, so that a
 * delivery that was cut short appends nothing twice, and still tells of all that it moved.
 */

import { appendFileSync, mkdirSync, readFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { syncFolder } from '../base/durable-file.ts'
import { orElse, unlessMissing } from '../base/errors.ts'

export type Step =
  | { type: 'moved'; path: string; folder: string }
  /** `isGuess` if the file was not known to be one that tasks append to. */
  | { type: 'appended'; path: string; offset: number; isGuess: boolean }

export interface Journal {
  /** Of earlier tries. */
  readonly steps: Step[]
  add(step: Step): Promise<void>
}

export function journalIn(file: string): Journal {
  const lines = unlessMissing(() => readFileSync(file, 'utf8'))?.split('\n') ?? []
  return {
    // A line that a crash has torn stands for a step that was never taken.
    steps: lines.flatMap((line) => orElse([], () => [JSON.parse(line)])),
    async add(step): Promise<void> {
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
      appendFileSync(file, `\n${JSON.stringify(step)}`, { mode: 0o600, flush: true })
      syncFolder(dirname(file))
    },
  }
}
