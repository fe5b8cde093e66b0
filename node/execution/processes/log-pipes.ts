/**
 * The pipes through which tasks write their logs.
 * Node's own are sockets, on which `echo > /dev/stderr` fails. The C library makes real ones. Without it they are named
 * pipes, and as making one of those takes a process, they are made in batches.
 */
import { execFileSync } from 'node:child_process'
import { closeSync, constants, fchownSync, mkdirSync, openSync, readSync, rmSync } from 'node:fs'
import { Socket } from 'node:net'
import { join } from 'node:path'
import { F_SETFL, type Libc, O_CLOEXEC } from './libc.ts'

const BATCH = 64
/** A pipe is watched only after this long, so the shortest tasks never cost a socket. It holds 64 KiB meanwhile. */
const UNWATCHED_MS = 5
/** Enough to empty the largest pipe, yet a writer that escaped cannot keep the worker reading. */
const MAX_DRAIN_READS = 32
const scratch = Buffer.allocUnsafe(64 * 1024)

export interface LogPipe {
  /** For the task. */
  writeFd: number
  /** Delivers what is in the pipe now. */
  flush(): void
  /** Delivers what is still in the pipe and closes it, without waiting for whoever else may hold it open. */
  close(): void
}

/** It may not keep its chunk. If it returns a promise, the task's writes are held up until that resolves. */
type OnData = (chunk: Buffer) => Promise<void> | undefined

/** Reading never blocks. */
type Ends = [readFd: number, writeFd: number]

/** The pipe of an isolated task is given to its `uid`, so that it can open /dev/stdout. */
export type OpenLogPipe = (onData: OnData, uid?: number) => LogPipe

/** `dir` is for named pipes. */
export function logPipeOpener(dir: string, libc?: Libc): OpenLogPipe {
  const unopened: string[] = []
  return (onData, uid) => readPipe(openUnnamed(libc) ?? openNamed(dir, unopened), onData, uid)
}

function readPipe([readFd, writeFd]: Ends, onData: OnData, uid?: number): LogPipe {
  if (uid !== undefined) fchownSync(writeFd, uid, -1)
  let reader: Socket | undefined
  const pass = (chunk: Buffer): void => {
    const written = onData(chunk)
    if (!written) return
    reader?.pause()
    void written.then(() => reader?.resume())
  }
  const watching = setTimeout(() => {
    reader = new Socket({ fd: readFd, writable: false }).on('data', pass).on('error', console.error)
  }, UNWATCHED_MS)
  let isClosed = false
  const flush = (): void => {
    if (isClosed) return
    // What a paused reader holds comes first. Reading it passes it on.
    while (reader?.readableLength) reader.read()
    if (!reader?.destroyed) drain(readFd, onData)
  }
  const close = (): void => {
    clearTimeout(watching)
    closeSync(writeFd)
    flush()
    isClosed = true
    if (reader) reader.destroy()
    else closeSync(readFd)
  }
  return { writeFd, flush, close }
}

function openUnnamed(libc: Libc | undefined): Ends | undefined {
  const fds = new Int32Array(2)
  if (libc?.pipe(fds, O_CLOEXEC) !== 0) return undefined
  libc.fcntl(fds[0], F_SETFL, constants.O_NONBLOCK)
  return [...fds] as Ends
}

function openNamed(dir: string, unopened: string[]): Ends {
  if (unopened.length === 0) {
    const paths = Array.from({ length: BATCH }, (_, number) => join(dir, String(number)))
    rmSync(dir, { recursive: true, force: true })
    mkdirSync(dir, { recursive: true })
    execFileSync('mkfifo', ['-m', '600', ...paths], { stdio: 'pipe' })
    unopened.push(...paths)
  }
  const path = unopened.pop() as string
  return [openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), openSync(path, constants.O_WRONLY)]
}

/** An empty pipe that still has a writer throws EAGAIN, whose stack would cost more than the reading. */
function drain(fd: number, onData: OnData): void {
  const { stackTraceLimit } = Error
  Error.stackTraceLimit = 0
  try {
    for (let reads = 0; reads < MAX_DRAIN_READS; reads++) {
      const length = readSync(fd, scratch)
      if (length === 0) return
      void onData(scratch.subarray(0, length))
    }
  } catch {
  } finally {
    Error.stackTraceLimit = stackTraceLimit
  }
}
