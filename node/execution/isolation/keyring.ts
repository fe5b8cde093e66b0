/** A process keeps its session's keyring when it changes its user id, and with it every right to the keys in there. */
import { spawnSync } from 'node:child_process'

/** keyctl reports the new keyring on standard error, which is the task's log. */
const JOIN_NEW = `exec keyctl session - /bin/sh -c 'exec "$@" 2>&9 9>&-' peerbatch "$@" 9>&2 2> /dev/null`

let canJoin: boolean | undefined

/**
 * What goes before a command that has no sandbox, to give it an empty keyring. A container may forbid keyrings, and a
 * node may have none. So keyctl need not work: the trial task tells whether that leaves a key in reach.
 */
export function ownKeyringPrefix(): string[] {
  canJoin ??= spawnSync('keyctl', ['session', '-', 'true'], { stdio: 'ignore' }).status === 0
  return canJoin ? ['/bin/sh', '-c', JOIN_NEW, 'peerbatch'] : []
}
