/**
 * Takes one attempt's checkpoints, and only whole ones. A copy counts if the program was pausing between two saves, had
 * none of the files open for writing, wrote none while they were copied, and was still running after that was seen.
 * A dead task also has nothing open, so what a stopped task leaves is judged by how things stood when it was warned.
 */

import { constants } from 'node:os'
import { setTimeout as delay } from 'node:timers/promises'
import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import { RULES } from '../../../src/model/rules.ts'
import { errorMessage } from '../../base/errors.ts'
import { CheckpointCopies, type CheckpointSource, type Copy } from './copy.ts'
import { Pauses } from './pauses.ts'
import { SaveOrder } from './save-order.ts'
import { isSameVersion, type Survey, survey, type Version } from './survey.ts'

const POLL_MS = { least: 20, most: 1_000 }
/** A look is followed by a rest this many times as long, so that it stays a small part of the work. */
const REST_FACTOR = 10
/** A task that has crashed is known to have done so within this time. */
const EXIT_NEWS_MS = 50
/** A copy may begin this long before a pause is long enough, as a short one would be over before the copy was. */
const HEAD_START_MS = 100
/** The pause that is asked for until the order of a program's saves is known, and where that order says that more is to come. */
const FIRST_PAUSE_MS = 1_500
const MID_SAVE_MS = 60_000
/** No program ends by one of these because it has finished saving. The kernel sends SIGKILL when memory runs out. */
const CRASH_SIGNALS = ['SIGILL', 'SIGABRT', 'SIGBUS', 'SIGFPE', 'SIGKILL', 'SIGSEGV', 'SIGXFSZ'] as const
/** What Python, R, Java, Julia, Go, Fortran and Rust exit with on an error that nothing catches. */
const UNCAUGHT_ERROR_CODES = [1, 2, 101]

/** How things stood when the task was warned. It was held still while this was noted. */
export interface Warning {
  /** By the clock that dates its files. */
  atMs: number
  open: Set<number>
  /** By inode. */
  files: Map<number, Version>
}

export interface RunningTask {
  /** The inodes that it has open for writing. Rejects if that cannot be found out. */
  openFiles(): Promise<Set<number>>
  warning(): Promise<Warning | undefined>
  /** False once it has ended by itself, or is being killed. */
  isRunning(): boolean
  ranMs(): Promise<number>
}

/** How a task that was warned came to its end. */
export interface WarnedEnd {
  wasKilled: boolean
  exitCode: number | undefined
}

export class Checkpointer {
  latest: Checkpoint | undefined
  readonly #source: CheckpointSource & { everyMs: number }
  readonly #task: RunningTask
  readonly #onTaken: (checkpoint: Checkpoint) => void
  readonly #copies: CheckpointCopies
  readonly #pauses: Pauses
  readonly #order = new SaveOrder()
  #watching: Promise<void> | undefined
  #sleep = new AbortController()
  #isOver = false
  #isHurried = false
  /** Whether tries had long come to nothing when the task was stopped, as they do if it keeps a file open for good. */
  #wasHeldUp = false
  #dueMs: number
  /** Set while tries come to nothing. */
  #dueSinceMs: number | undefined
  #seen: { found: Survey; atMs: number } | undefined
  /** That of the survey at which `latest` was copied. */
  #takenKey: string | undefined
  #onUpToDate: (() => void) | undefined
  /** Why the last try came to nothing. */
  #obstacle: string | undefined

  constructor(
    source: CheckpointSource & { everyMs: number },
    folder: string,
    task: RunningTask,
    onTaken: (checkpoint: Checkpoint) => void,
  ) {
    this.#source = source
    this.#task = task
    this.#onTaken = onTaken
    this.#copies = new CheckpointCopies(source, folder)
    this.#pauses = new Pauses(source.everyMs, performance.now())
    this.#dueMs = performance.now() + source.everyMs
  }

  watch(): void {
    this.#watching ??= this.#watch()
  }

  /** From now on every save is taken. Resolves once the present one has been, or the task can wait no longer for its warning. */
  hurry(): Promise<void> {
    const heldUpMs = performance.now() - (this.#dueSinceMs ?? Infinity)
    this.#wasHeldUp = this.latest === undefined && heldUpMs >= this.#source.everyMs / 2
    this.#isHurried = true
    this.#sleep.abort()
    return new Promise((resolve) => {
      this.#onUpToDate = resolve
      setTimeout(resolve, RULES.warningDelayMs).unref()
    })
  }

  async stop(): Promise<void> {
    this.#isOver = true
    this.#sleep.abort()
    await this.#watching
  }

  /** Call once the task's processes are gone. Adds its last checkpoint, or else the reason that it has none. Never rejects. */
  async finish(outcome: Outcome, end: WarnedEnd | undefined): Promise<Outcome> {
    await this.stop()
    if (outcome.result === 'succeeded') return outcome
    if (end) await this.#takeLast(end).catch((error) => this.#noteObstacle(error))
    if (this.latest) return { ...outcome, checkpoint: this.latest }
    if (!outcome.stopped) return outcome
    return { ...outcome, reason: `${outcome.reason}, and ${this.#obstacle ?? 'nothing new had been saved'}` }
  }

  async #watch(): Promise<void> {
    while (!this.#isOver) {
      this.#sleep = new AbortController()
      const beganMs = performance.now()
      const found = await this.#survey().catch((error) => this.#noteObstacle(error))
      const nowMs = performance.now()
      if (found) await this.#review(found, nowMs).catch((error) => this.#backOff(error, nowMs))
      const paceMs = Math.max(this.#pauses.neededMs(nowMs), this.#pauses.lengthMs(nowMs)) / REST_FACTOR
      const pollMs = Math.min(this.#isHurried ? 0 : paceMs, POLL_MS.most)
      const restMs = Math.max(POLL_MS.least, pollMs, REST_FACTOR * (nowMs - beganMs))
      await delay(restMs, undefined, { signal: this.#sleep.signal }).catch(() => {})
    }
  }

  async #review(found: Survey, nowMs: number): Promise<void> {
    const { found: before = this.#asStaged(found), atMs = nowMs } = this.#seen ?? {}
    this.#seen = { found, atMs: nowMs }
    if (found.key !== before.key) {
      // A date says when, but it may be another machine's, or one that the program has set.
      const ageMs = Date.now() - found.newestMs
      const wasMidSave = this.#order.isMidSave
      this.#order.noteChange(before, found)
      this.#pauses.noteChange(atMs, ageMs >= 0 && ageMs <= nowMs - atMs ? nowMs - ageMs : nowMs, wasMidSave)
    }
    if (!this.#isHurried && nowMs < this.#dueMs) return
    if (this.#isNew(found)) {
      // A program that saves as fast as it is looked at shows no pauses, and the other checks must do.
      const neededMs = this.#neededMs(found, nowMs)
      const waitMs = neededMs > POLL_MS.least ? neededMs - this.#pauses.lengthMs(nowMs) : 0
      if (waitMs > (found.files.size > 1 ? HEAD_START_MS : 0)) return
      await this.#takeWhileRunning(found, nowMs + waitMs)
      this.#dueMs = nowMs + this.#source.everyMs
      this.#dueSinceMs = undefined
    }
    this.#onUpToDate?.()
  }

  /** The task may have begun to write before the first look. */
  #asStaged(found: Survey): Survey {
    const files = new Map(
      [...found.files].filter(([path, version]) => isSameVersion(this.#source.staged.get(path)?.stats, version)),
    )
    return files.size === found.files.size ? found : { ...found, files, key: '' }
  }

  /** How long the files must have stood as they do, to count as a whole save. */
  #neededMs(found: Survey, nowMs: number): number {
    if (this.#order.isMidSave) return MID_SAVE_MS
    const isOneFile = this.#source.paths.every((path) => found.files.has(path)) && found.files.size === 1
    return Math.max(this.#pauses.neededMs(nowMs), this.#order.isUnknown && !isOneFile ? FIRST_PAUSE_MS : 0)
  }

  /** Several files must stay as they were found until `quietUntilMs` at least. */
  async #takeWhileRunning(found: Survey, quietUntilMs: number): Promise<void> {
    let ranOn = Promise.resolve(false)
    const assertClosed = async (files: Map<string, Version>): Promise<void> => {
      const open = await this.#task.openFiles()
      ranOn = delay(EXIT_NEWS_MS).then(() => this.#task.isRunning())
      const [path] = [...files].find(([, { ino }]) => open.has(ino)) ?? []
      if (path === undefined) return
      this.#pauses.noteOpen(performance.now())
      throw new Error(`${path} was open for writing`)
    }
    // A lone file is held by its inode, so it does no harm if the program renames the next over it meanwhile.
    const [lone] = found.files.size === 1 ? found.files.keys() : []
    if (lone === undefined) await assertClosed(found.files)
    const copy = await this.#copies.make(
      found,
      lone === undefined
        ? undefined
        : async (version) => {
            if (!isSameVersion(found.files.get(lone), version)) throw new Error(`${lone} was being written`)
            await assertClosed(found.files)
          },
    )
    try {
      if (quietUntilMs > performance.now()) await delay(quietUntilMs - performance.now())
      const isAsFound = lone === undefined ? (await this.#survey()).key === found.key : copy.versions.size === 1
      if (!isAsFound) throw new Error('its files were being written')
      if (!(await ranOn)) throw new Error('the task ended while it was copied')
      const warning = await this.#task.warning()
      if (warning) this.#assertWholeAfter(warning, found, undefined)
    } catch (error) {
      await this.#copies.discard(copy)
      throw error
    }
    await this.#keep(copy, found)
    if (this.latest) this.#onTaken(this.latest)
  }

  async #takeLast({ wasKilled, exitCode }: WarnedEnd): Promise<void> {
    const [warning, found] = [await this.#task.warning(), await this.#survey()]
    if (!warning || !this.#isNew(found)) return
    if (wasKilled && wroteSince(warning, found))
      throw new Error('it was killed while it may have been saving: give it more --grace')
    if (isCrash(exitCode) && wroteSince(warning, found))
      throw new Error(`it ended with exit code ${exitCode} while it may have been saving: exit with 0 after a save`)
    this.#assertWholeAfter(warning, found, exitCode)
    await this.#keep(await this.#copies.make(found), found)
  }

  /**
   * What is written after the warning comes from a process that outlived it, and so is a save that it chose to make.
   * But one that was in mid-save may only have flushed its buffers on the way out, whatever it exits with. So an open
   * file counts only if the program always keeps it open, as it would a log, and then reports success.
   */
  #assertWholeAfter(warning: Warning, found: Survey, exitCode: number | undefined): void {
    const versions = [...found.files.values()]
    const wasOpen = versions.some(({ ino }) => warning.open.has(ino))
    const pausedMs = warning.atMs - found.newestMs
    const isWhole = wroteSince(warning, found)
      ? !wasOpen || (this.#wasHeldUp && exitCode === 0)
      : !wasOpen && pausedMs >= this.#neededMs(found, performance.now() - (Date.now() - warning.atMs))
    if (!isWhole) throw new Error('its files were being written when it was stopped')
  }

  /** Whether the task has saved anything since it started, or since the last checkpoint. */
  #isNew({ key, files, problem }: Survey): boolean {
    if (problem) this.#obstacle = problem
    if (problem || key === this.#takenKey) return false
    const { staged } = this.#source
    return (
      this.latest !== undefined ||
      [...files].some(([path, version]) => !isSameVersion(staged.get(path)?.stats, version))
    )
  }

  async #keep(copy: Copy, { key }: Survey): Promise<void> {
    this.latest = { number: copy.number, ranMs: await this.#task.ranMs(), tree: copy.tree }
    this.#takenKey = key
    await this.#copies.keep(copy)
  }

  #survey(): Promise<Survey> {
    return survey(this.#source.from, this.#source.paths)
  }

  /** Tries come ever more seldom, as a file may stay open for good, and a large one is costly to copy in vain. */
  #backOff(error: unknown, triedMs: number): void {
    this.#noteObstacle(error)
    const nowMs = performance.now()
    this.#dueSinceMs ??= triedMs
    this.#dueMs = nowMs + Math.min(this.#source.everyMs, (nowMs - this.#dueSinceMs) / REST_FACTOR)
  }

  #noteObstacle(error: unknown): undefined {
    this.#obstacle = errorMessage(error)
    return undefined
  }
}

/** The exit code is as a shell gives it. */
export function isCrash(exitCode: number | undefined): boolean {
  const bySignal = CRASH_SIGNALS.map((signal) => 128 + constants.signals[signal])
  return [...UNCAUGHT_ERROR_CODES, ...bySignal].some((code) => code === exitCode)
}

function wroteSince(warning: Warning, { files }: Survey): boolean {
  return [...files.values()].some((version) => !isSameVersion(warning.files.get(version.ino), version))
}
