/** A worker token as text. */
import { WORKER_TOKEN_PREFIX, WorkerToken } from '../../../protocols/remote-worker.ts'
import { InputError } from '../../base/errors.ts'
import { pastedWord } from '../../base/pasted-word.ts'

export function formatToken(token: WorkerToken): string {
  return WORKER_TOKEN_PREFIX + Buffer.from(JSON.stringify(token)).toString('base64url')
}

/** Reads a token as it comes out of a mail or a chat: perhaps wrapped or quoted. */
export function parseToken(text: string): WorkerToken {
  const word = pastedWord(text)
  if (!word.startsWith(WORKER_TOKEN_PREFIX)) {
    throw new InputError(
      `this is not a worker token: give the whole word that \`peerbatch worker token\` printed, from "${WORKER_TOKEN_PREFIX}" on`,
    )
  }
  try {
    return WorkerToken.parse(JSON.parse(Buffer.from(word.slice(WORKER_TOKEN_PREFIX.length), 'base64url').toString()))
  } catch {
    throw new InputError('this worker token was cut short or changed on its way: copy all of it again')
  }
}
