/** Listens to the reaper of a task, or of a kept sandbox. */
import type { LogPipe, OpenLogPipe } from '../processes/log-pipes.ts'
import type { Exit, KernelCounts } from '../processes/program.ts'
import { parseReport } from '../processes/reaper.ts'

export class ReaperReport {
  /** Settles once no descendant of the reaper is left, and never if the reaper is killed first. */
  readonly allEnded: Promise<void>
  readonly pipe: LogPipe
  counted: KernelCounts | undefined
  readonly #exit: Promise<Exit>

  constructor(openLogPipe: OpenLogPipe) {
    let onExit: (exit: Exit) => void
    let onAllEnded: () => void
    this.#exit = new Promise((resolve) => {
      onExit = resolve
    })
    this.allEnded = new Promise((resolve) => {
      onAllEnded = resolve
    })
    let text = ''
    this.pipe = openLogPipe((chunk) => {
      text += chunk.toString('latin1')
      const { exit, counted } = parseReport(text)
      this.counted = counted
      if (exit) onExit(exit)
      if (counted) onAllEnded()
      return undefined
    })
  }

  /** The exit of the reaper's child, or the reaper's own if it ends without a word. */
  async taskExit(reapersExit: Promise<Exit>): Promise<Exit> {
    const afterLastWords = reapersExit.then((exit) => {
      this.pipe.flush()
      return exit
    })
    const { code, signal } = await Promise.race([this.#exit, afterLastWords])
    return { code, signal }
  }
}
