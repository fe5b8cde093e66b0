/**
 * The pipes through which tasks write their logs.
 * Node's own are sockets, on which `echo > /dev/stderr` fails; these are named pipes. Making one takes a process, so
 * they are made in batches and used again, but only once no writer is left.
 */
import { execFileSync } from 'node:child_process'
import { closeSync, constants, fchownSync, mkdirSync, openSync, readSync, rmSync } from 'node:fs'
import { Socket } from 'node:net'
import { join } from 'node:path'

const BATCH = 16
/** Enough to empty the largest pipe, yet a writer that escaped cannot keep the worker reading. */
const MAX_DRAIN_READS = 32
const scratch = Buffer.allocUnsafe(64 * 1024)

export interface LogPipe {
  /** For the task. */
  writeFd: number
  /** Delivers what is still in the pipe and closes it, without waiting for whoever else may hold it open. */
  close(): void
}

export class LogPipes {
  readonly #dir: string
  readonly #free: string[] = []
  #made = 0

  constructor(dir: string) {
    this.#dir = dir
    rmSync(dir, { recursive: true, force: true })
  }

  /**
   * `onData` may not keep its chunk. The pipe of an isolated task is given to its `uid`, so that it can open
   * /dev/stdout, and is never used again: the task may have left someone reading it.
   */
  open(onData: (chunk: Buffer) => void, uid?: number): LogPipe {
    const path = this.#take()
    const readFd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK)
    const writeFd = openSync(path, constants.O_WRONLY)
    if (uid !== undefined) fchownSync(writeFd, uid, -1)
    // With `writeFd` open here the reader never sees the end, so it is open until `close`.
    const reader = new Socket({ fd: readFd, writable: false })
    reader.on('data', onData).on('error', (error) => console.error(error))
    const close = (): void => {
      closeSync(writeFd)
      const reusable = !reader.destroyed && drain(readFd, onData)
      reader.destroy()
      if (reusable && uid === undefined) this.#free.push(path)
      else rmSync(path, { force: true })
    }
    return { writeFd, close }
  }

  #take(): string {
    const free = this.#free.pop()
    if (free) return free
    const paths = Array.from({ length: BATCH }, () => join(this.#dir, String(this.#made++)))
    mkdirSync(this.#dir, { recursive: true })
    execFileSync('mkfifo', ['-m', '600', ...paths], { stdio: 'pipe' })
    this.#free.push(...paths)
    return this.#take()
  }
}

/** Whether the pipe's end was reached. An empty pipe that still has a writer throws EAGAIN. */
function drain(fd: number, onData: (chunk: Buffer) => void): boolean {
  try {
    for (let reads = 0; reads < MAX_DRAIN_READS; reads++) {
      const length = readSync(fd, scratch)
      if (length === 0) return true
      onData(scratch.subarray(0, length))
    }
  } catch {}
  return false
}
