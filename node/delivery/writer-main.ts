/** The process of writer.ts. It takes its account once all of its code is loaded, and ends with its node. */

import '../base/polyfill.ts'
import { createHash } from 'node:crypto'
import { open } from 'node:fs/promises'
import type { TreeEntry } from '../../protocols/files.ts'
import { errorMessage } from '../base/errors.ts'
import { deliver } from './deliver.ts'
import type { Step } from './journal.ts'
import type { FromWriter, Question, ToWriter } from './writer.ts'

const [name, uid, gid] = process.argv.slice(2)
if (name !== undefined) {
  // Node has these on every system that a site runs on. Its types lack the first.
  const posix = process as Required<NodeJS.Process> & { initgroups(user: string, group: number): void }
  posix.initgroups(name, Number(gid))
  posix.setgid(Number(gid))
  posix.setuid(Number(uid))
}

const awaited = new Map<number, PromiseWithResolvers<Uint8Array | undefined>>()
let questions = 0

function send(message: FromWriter): void {
  process.send?.(message)
}

function ask(question: Question): Promise<Uint8Array | undefined> {
  const [id, answer] = [questions++, Promise.withResolvers<Uint8Array | undefined>()]
  awaited.set(id, answer)
  send({ type: 'question', id, question })
  return answer.promise.finally(() => awaited.delete(id))
}

async function putFile({ path, sha256, sizeBytes }: TreeEntry, to: string): Promise<void> {
  const file = await open(to, 'wx', 0o600)
  const hash = createHash('sha256')
  try {
    for (let offset = 0; offset < sizeBytes; ) {
      const bytes = (await ask({ type: 'read', sha256, offset })) as Uint8Array
      await file.appendFile(bytes)
      hash.update(bytes)
      offset += bytes.length
    }
  } finally {
    await file.close()
  }
  if (hash.digest('hex') !== sha256) throw new Error(`the stored copy of ${path} is damaged`)
}

process.on('disconnect', () => process.exit(1))
process.on('message', (message: ToWriter) => {
  if (message.type === 'answer') {
    const answer = awaited.get(message.id)
    return message.error === undefined ? answer?.resolve(message.bytes) : answer?.reject(new Error(message.error))
  }
  const journal = {
    steps: message.steps,
    add: async (step: Step): Promise<void> => void (await ask({ type: 'journal', step })),
  }
  deliver(message.order, putFile, journal).then(
    (delivered) => send({ type: 'delivered', delivered }),
    (error) => send({ type: 'failed', reason: errorMessage(error) }),
  )
})
