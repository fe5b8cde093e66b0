/**
 * The pipes through which tasks write their logs.
 * Node's own are sockets, on which `echo > /dev/stderr` fails; these are named pipes. Making one takes a process, so
 * they are made in batches, and kept open for another task once no writer is left.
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

interface OpenPipe {
  path: string
  readFd: number
  /** With this open, the reader never sees the end. */
  writeFd: number
  reader: Socket
}

export class LogPipes {
  readonly #dir: string
  readonly #unopened: string[] = []
  readonly #idle: OpenPipe[] = []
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
    const pipe = this.#idle.pop() ?? openPipe(this.#takePath())
    if (uid !== undefined) fchownSync(pipe.writeFd, uid, -1)
    pipe.reader.on('data', onData).ref()
    const close = (): void => {
      closeSync(pipe.writeFd)
      const isUnused = !pipe.reader.destroyed && drain(pipe.readFd, onData)
      pipe.reader.off('data', onData).unref()
      if (isUnused && uid === undefined && this.#keep(pipe)) return
      pipe.reader.destroy()
      rmSync(pipe.path, { force: true })
    }
    return { writeFd: pipe.writeFd, close }
  }

  #keep(pipe: OpenPipe): boolean {
    try {
      this.#idle.push({ ...pipe, writeFd: openSync(pipe.path, constants.O_WRONLY) })
      return true
    } catch {
      return false
    }
  }

  #takePath(): string {
    const path = this.#unopened.pop()
    if (path) return path
    const paths = Array.from({ length: BATCH }, () => join(this.#dir, String(this.#made++)))
    mkdirSync(this.#dir, { recursive: true })
    execFileSync('mkfifo', ['-m', '600', ...paths], { stdio: 'pipe' })
    this.#unopened.push(...paths)
    return this.#takePath()
  }
}

function openPipe(path: string): OpenPipe {
  const readFd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK)
  const writeFd = openSync(path, constants.O_WRONLY)
  const reader = new Socket({ fd: readFd, writable: false }).on('error', (error) => console.error(error))
  return { path, readFd, writeFd, reader }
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
