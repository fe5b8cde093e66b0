/**
 * A process that delivers outputs with one account's rights. It cannot read the site's folder, so the node hands it
 * each file's content and keeps its journal. A disk that hangs holds up this process, and not the node.
 */

import { type ChildProcess, fork } from 'node:child_process'
import { open } from 'node:fs/promises'
import type { Sha256 } from '../../protocols/ids.ts'
import { errorMessage } from '../base/errors.ts'
import { packagePath } from '../base/package-path.ts'
import { blobPath } from '../files/blob-path.ts'
import type { Delivered } from './deliver.ts'
import type { Journal, Step } from './journal.ts'
import type { DeliveryOrder } from './order.ts'

const MAIN = 'dist/node/delivery/writer-main.js'
const CHUNK_BYTES = 1024 * 1024

export type Question = { type: 'read'; sha256: Sha256; offset: number } | { type: 'journal'; step: Step }

export type FromWriter =
  | { type: 'question'; id: number; question: Question }
  | { type: 'delivered'; delivered: Delivered }
  | { type: 'failed'; reason: string }

export type ToWriter =
  | { type: 'order'; order: DeliveryOrder; steps: Step[] }
  | { type: 'answer'; id: number; bytes?: Uint8Array; error?: string }

export class Writer {
  readonly #child: ChildProcess
  readonly #blobs: string
  readonly #ended: Promise<never>

  /** Without an account, it has the node's own rights. */
  constructor(blobs: string, account?: { name: string; uid: number; gid: number }) {
    const args = account ? [account.name, String(account.uid), String(account.gid)] : []
    const child = fork(packagePath(MAIN), args, {
      cwd: '/',
      env: {},
      execArgv: [],
      serialization: 'advanced',
      stdio: 'ignore',
    })
    this.#child = child
    this.#blobs = blobs
    this.#ended = new Promise((_resolve, reject) => {
      child.on('error', reject)
      child.on('exit', (code, signal) => reject(new Error(`the process that writes them ended with ${signal ?? code}`)))
    })
    this.#ended.catch(() => {})
  }

  /** One at a time. */
  async deliver(order: DeliveryOrder, journal: Journal): Promise<Delivered> {
    const sizes = new Map(order.outputs.map(({ sha256, sizeBytes }) => [sha256, sizeBytes]))
    const answer = async (question: Question): Promise<Uint8Array | undefined> => {
      if (question.type === 'journal') return void (await journal.add(question.step))
      return this.#read(question, (sizes.get(question.sha256) ?? 0) - question.offset)
    }
    const result = new Promise<Delivered>((resolve, reject) => {
      this.#child.on('message', (message: FromWriter) => {
        if (message.type === 'delivered') return resolve(message.delivered)
        if (message.type === 'failed') return reject(new Error(message.reason))
        answer(message.question).then(
          (bytes) => this.#send({ type: 'answer', id: message.id, bytes }),
          (error) => this.#send({ type: 'answer', id: message.id, error: errorMessage(error) }),
        )
      })
    })
    this.#send({ type: 'order', order, steps: journal.steps })
    return Promise.race([result, this.#ended]).finally(() => this.#child.removeAllListeners('message'))
  }

  stop(): void {
    this.#child.kill('SIGKILL')
  }

  #send(message: ToWriter): void {
    this.#child.send(message)
  }

  async #read({ sha256, offset }: { sha256: Sha256; offset: number }, bytesLeft: number): Promise<Uint8Array> {
    const file = await open(blobPath(this.#blobs, sha256))
    try {
      const { buffer, bytesRead } = await file.read(Buffer.alloc(Math.min(bytesLeft, CHUNK_BYTES)), {
        position: offset,
      })
      if (bytesRead === 0) throw new Error('the stored copy of an output is cut short')
      return buffer.subarray(0, bytesRead)
    } finally {
      await file.close()
    }
  }
}
