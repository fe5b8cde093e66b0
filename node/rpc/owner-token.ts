/** Recognizes the site's owner: whoever could read the token in the site's folder. */
import { createHash, timingSafeEqual } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { ActionError, errorCode, errorMessage } from '../errors.ts'
import type { SiteFolder } from '../site-folder.ts'
import type { Caller } from './handlers.ts'

/** Reads the token once: a new one takes effect at the next start. */
export function ownerAuthenticator(folder: SiteFolder): (token: string) => Caller | undefined {
  const expected = digest(readToken(folder.token))
  return (token) => (timingSafeEqual(digest(token), expected) ? { user: 'owner' } : undefined)
}

/** Digests are all of one length, so comparing them does not tell the token's. */
function digest(token: string): Buffer {
  return createHash('sha256').update(token).digest()
}

function readToken(path: string): string {
  let token = ''
  try {
    token = readFileSync(path, 'utf8').trim()
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') throw new ActionError(`cannot read the owner's token: ${errorMessage(error)}`)
  }
  if (/^[!-~]+$/.test(token)) return token
  throw new ActionError(`${path} holds no token: make one with \`(umask 077; openssl rand -hex 32 > ${path})\``)
}
