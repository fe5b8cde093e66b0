/**
 * One of a task's logs, of which the first and the last `halfBytes` are kept.
 * It lies on disk in segments of that size: PATH.0, and the newest two. Their names and sizes tell all there is to
 * know, so a log survives its worker. Memory holds none of it, and an empty log has no file.
 */
import { createHash } from 'node:crypto'
import { closeSync, openSync, readdirSync, readSync, rmSync, statSync, writeFileSync, writeSync } from 'node:fs'
import { basename, dirname } from 'node:path'
import type { Log, LogPage } from '../../protocols/files.ts'
import { LIMITS } from '../../protocols/limits.ts'

interface Cut {
  cutFrom: number
  cutTo: number
}

/** `kept` is a log's start joined to its end. Unless it fits inline, it is written to `path`. */
export function keptLog(kept: Buffer, { cutFrom, cutTo }: Cut, path: string): Log | undefined {
  if (kept.length === 0) return undefined
  const cut = cutTo > cutFrom ? { offset: cutFrom, bytes: cutTo - cutFrom } : undefined
  if (kept.length <= LIMITS.inlineLogBytes) return { content: { base64: kept.toString('base64') }, cut }
  // An earlier copy may be linked into the node's store, and must not be overwritten in place.
  rmSync(path, { force: true })
  writeFileSync(path, kept)
  return { content: { sha256: createHash('sha256').update(kept).digest('hex'), sizeBytes: kept.length }, cut }
}

export class BoundedLog {
  /** Why some of the log could not be written, if so. The task carries on: it may be weeks of work. */
  failure: unknown
  readonly #path: string
  readonly #halfBytes: number
  #totalBytes = 0
  #fd: number | undefined

  constructor(path: string, halfBytes: number = LIMITS.logHalfBytes) {
    this.#path = path
    this.#halfBytes = halfBytes
  }

  /** The log as another worker left it. */
  static reopen(path: string, halfBytes: number = LIMITS.logHalfBytes): BoundedLog {
    const log = new BoundedLog(path, halfBytes)
    const prefix = `${basename(path)}.`
    const segments = readdirSync(dirname(path)).filter((name) => name.startsWith(prefix))
    const last = Math.max(...segments.map((name) => Number(name.slice(prefix.length))))
    if (last >= 0) log.#totalBytes = last * halfBytes + statSync(`${path}.${last}`).size
    return log
  }

  append(chunk: Buffer): void {
    try {
      for (let at = 0; at < chunk.length; ) at += this.#writeSome(chunk.subarray(at))
    } catch (error) {
      this.failure ??= error
    }
  }

  /** A page never spans the cut. */
  page(wanted: number): LogPage {
    const { cutFrom, cutTo } = this.#cut()
    const offset = wanted >= cutFrom ? Math.max(wanted, cutTo) : Math.max(wanted, 0)
    const end = offset < cutFrom && cutTo > cutFrom ? cutFrom : this.#totalBytes
    return { offset, base64: this.#read(offset, Math.min(end, offset + LIMITS.logPageBytes)).toString('base64') }
  }

  /** Ends the log. Unless it fits inline, its start and end are joined in a file at PATH. */
  finish(): Log | undefined {
    this.#closeSegment()
    const cut = this.#cut()
    return keptLog(
      Buffer.concat([this.#read(0, cut.cutFrom), this.#read(cut.cutTo, this.#totalBytes)]),
      cut,
      this.#path,
    )
  }

  #cut(): Cut {
    const cutFrom = Math.min(this.#halfBytes, this.#totalBytes)
    return { cutFrom, cutTo: Math.max(cutFrom, this.#totalBytes - this.#halfBytes) }
  }

  #locate(offset: number): { segment: number; position: number } {
    return { segment: Math.floor(offset / this.#halfBytes), position: offset % this.#halfBytes }
  }

  #writeSome(bytes: Buffer): number {
    const { segment, position } = this.#locate(this.#totalBytes)
    if (this.#fd === undefined) {
      this.#fd = openSync(`${this.#path}.${segment}`, 'a')
      if (segment > 2) rmSync(`${this.#path}.${segment - 2}`, { force: true })
    }
    const written = writeSync(this.#fd, bytes.subarray(0, this.#halfBytes - position))
    this.#totalBytes += written
    if (position + written === this.#halfBytes) this.#closeSegment()
    return written
  }

  #closeSegment(): void {
    const fd = this.#fd
    this.#fd = undefined
    if (fd !== undefined) closeSync(fd)
  }

  #read(from: number, to: number): Buffer {
    const bytes = Buffer.alloc(Math.max(0, to - from))
    for (let at = 0; at < bytes.length; ) {
      const { segment, position } = this.#locate(from + at)
      const length = Math.min(bytes.length - at, this.#halfBytes - position)
      const fd = openSync(`${this.#path}.${segment}`, 'r')
      try {
        readSync(fd, bytes, at, length, position)
      } finally {
        closeSync(fd)
      }
      at += length
    }
    return bytes
  }
}
