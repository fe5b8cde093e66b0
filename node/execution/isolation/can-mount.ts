/** Finds out whether this machine can show a task its software, which it does with bubblewrap even for its owner. */

import { spawnSync } from 'node:child_process'
import { isRoot } from './accounts.ts'

let works: boolean | undefined

export function canMount(): boolean {
  const program = isRoot() ? ['unshare', '--root=/', 'true'] : ['true']
  works ??= spawnSync('bwrap', ['--dev-bind', '/', '/', '--', ...program], { stdio: 'ignore' }).status === 0
  return works
}
