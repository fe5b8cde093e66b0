/**
 * One of a task's logs while it is written. The file tells all there is to know, so a log survives its worker.
 * On a full disk the writer is made to wait, and nothing is dropped.
 */

import { closeSync, openSync, readSync, statSync, writeSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'
import type { Log, LogPage } from '../../../protocols/files.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { isDiskFull } from '../../base/errors.ts'
import { hashFile } from '../../files/hash-file.ts'
import { SecretMask } from '../secret-mask.ts'
import { LAST_WORDS_BYTES } from '../task-files/disk-space.ts'
import { cutLog, inlineLog } from '../task-files/log-limit.ts'

const RETRY_MS = 250

export class TaskLog {
  /** Why some of the log was lost, if any was. */
  failure: unknown
  readonly path: string
  readonly #mask: SecretMask | undefined
  #writtenBytes = 0
  #fd: number | undefined
  /** What the disk has had no room for, and the wait for that room. */
  #held: Buffer = Buffer.alloc(0)
  #waiting: Promise<void> | undefined
  #isPatient = true
  #isCut = false

  /** An empty log has no file. */
  constructor(path: string, secrets: string[] = []) {
    this.path = path
    this.#mask = secrets.length > 0 ? new SecretMask(secrets) : undefined
  }

  /** The log as another worker left it. */
  static reopen(path: string): TaskLog {
    const log = new TaskLog(path)
    log.#writtenBytes = statSync(path, { throwIfNoEntry: false })?.size ?? 0
    return log
  }

  get bytes(): number {
    return this.#writtenBytes + this.#held.length
  }

  /** If it returns a promise, the caller should hold back more until that resolves. */
  append(chunk: Buffer): Promise<void> | undefined {
    return this.#append(this.#mask?.add(chunk) ?? chunk)
  }

  #append(chunk: Buffer): Promise<void> | undefined {
    if (this.failure) return undefined
    const rest = this.#waiting ? chunk : this.#write(chunk)
    if (rest.length === 0) return undefined
    this.#held = Buffer.concat([this.#held, rest])
    this.#waiting ??= this.#waitForRoom()
    return this.#waiting
  }

  /** From now on, what a full disk refuses is dropped. For a task that was stopped from outside. */
  stopWaiting(): void {
    this.#isPatient = false
  }

  page(offset: number): LogPage {
    const end = this.#isCut ? LIMITS.logHalfBytes : this.#writtenBytes
    return { offset, base64: this.#read(offset, Math.min(end, offset + LIMITS.logPageBytes)).toString('base64') }
  }

  /** Where a program that could not start says why. */
  firstWords(): string {
    return String(this.#read(0, Math.min(this.#writtenBytes, LIMITS.logPageBytes))).trim()
  }

  /** Where a program says why it stopped. */
  lastWords(): string {
    const written = this.#read(Math.max(0, this.#writtenBytes - LAST_WORDS_BYTES), this.#writtenBytes)
    return String(Buffer.concat([written, this.#held]).subarray(-LAST_WORDS_BYTES))
  }

  /** Ends the log. Unless it fits inline, it stays at its path. If the task printed without end, only the start and end are kept. */
  async finish({ isRunaway = false } = {}): Promise<Log | undefined> {
    if (this.#mask) void this.#append(this.#mask.rest())
    const isShort = this.bytes <= LIMITS.inlineLogBytes
    const short = isShort ? Buffer.concat([this.#read(0, this.#writtenBytes), this.#held]) : undefined
    if (isShort) this.#held = Buffer.alloc(0)
    else await this.#waiting
    if (this.#fd !== undefined) closeSync(this.#fd)
    this.#fd = undefined
    if (short) return inlineLog(short)
    if (this.#writtenBytes === 0) return undefined
    this.#isCut = isRunaway && this.#writtenBytes > 2 * LIMITS.logHalfBytes
    if (!this.#isCut) return { content: await hashFile(this.path) }
    return cutLog(async (from, to) => this.#read(from, to), this.#writtenBytes, this.path)
  }

  async #waitForRoom(): Promise<void> {
    while (this.#held.length > 0) {
      await delay(RETRY_MS)
      this.#held = this.#write(this.#held)
    }
    this.#waiting = undefined
  }

  /** Returns what is still to be written. */
  #write(bytes: Buffer): Buffer {
    let at = 0
    try {
      while (at < bytes.length) {
        this.#fd ??= openSync(this.path, 'a')
        const written = writeSync(this.#fd, bytes, at)
        at += written
        this.#writtenBytes += written
      }
    } catch (error) {
      if (isDiskFull(error) && this.#isPatient) return bytes.subarray(at)
      this.failure ??= error
    }
    return Buffer.alloc(0)
  }

  #read(from: number, to: number): Buffer {
    const bytes = Buffer.alloc(Math.max(0, to - from))
    if (bytes.length === 0) return bytes
    const fd = openSync(this.path, 'r')
    try {
      return bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, from))
    } finally {
      closeSync(fd)
    }
  }
}
