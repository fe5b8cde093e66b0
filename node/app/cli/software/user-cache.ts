/** Where submit keeps what it would otherwise work out again. All of it may be deleted at any time. */
import { homedir } from 'node:os'
import { join } from 'node:path'

export function userCache(name: string): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'peerbatch', name)
}
