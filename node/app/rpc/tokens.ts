/** Finds whom a token belongs to. Whoever can read the token in the site's folder is the site's owner. */

import { createHash, timingSafeEqual } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { OWNER } from '../../../protocols/users.ts'
import { ActionError, errorCode, errorMessage } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import type { Users } from '../../store/users.ts'
import type { Caller } from '../service/access.ts'

/** Reads the owner's token once: a new one takes effect at the next start. */
export function authenticator(
  folder: SiteFolder,
  users: Pick<Users, 'withToken'>,
): (token: string) => Caller | undefined {
  const expected = digest(readToken(folder.token))
  return (token) => {
    if (timingSafeEqual(digest(token), expected)) return { user: OWNER }
    const user = users.withToken(token)
    return user && { user: user.name, readOnly: user.readOnly }
  }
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
