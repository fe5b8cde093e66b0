/** Shows how far a long transfer has come: a bar on a terminal, and rare lines elsewhere. A quick one shows nothing. */
import { SingleBar } from 'cli-progress'
import { formatSize } from '../../../protocols/units.ts'
import { printable } from '../wording/text.ts'
import { note } from './output.ts'

const BAR_AFTER_MS = 500
const LEAST_GAP_MS = 5_000

export type OnProgress = (doneBytes: number, totalBytes: number) => void

export async function withProgress<T>(doing: string, work: (onProgress: OnProgress) => Promise<T>): Promise<T> {
  const isTerminal = process.stderr.isTTY && process.env.TERM !== 'dumb'
  const startedAtMs = performance.now()
  let nextAtMs = isTerminal ? BAR_AFTER_MS : LEAST_GAP_MS
  let bar: SingleBar | undefined
  let hasEnded = false
  try {
    return await work((doneBytes, totalBytes) => {
      const atMs = performance.now() - startedAtMs
      if (hasEnded || atMs < nextAtMs) return
      const text = printable(`${doing}: ${formatSize(doneBytes)} of ${formatSize(totalBytes)}`)
      if (!isTerminal) {
        nextAtMs = atMs + Math.max(LEAST_GAP_MS, atMs / 4)
        return note(text)
      }
      bar ??= new SingleBar({ format: '[{bar}] {text}', barsize: 20, clearOnComplete: true, linewrap: true })
      if (!bar.isActive) bar.start(totalBytes, doneBytes, { text })
      bar.setTotal(totalBytes)
      bar.update(doneBytes, { text })
    })
  } finally {
    hasEnded = true
    bar?.stop()
  }
}
