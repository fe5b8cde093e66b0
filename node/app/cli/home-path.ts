/** Paths as users write them. */
import { homedir } from 'node:os'

/** No shell has expanded a `~` that stands in a file, or after `--flag=`. */
export function withHome(path: string): string {
  return path === '~' || path.startsWith('~/') ? homedir() + path.slice(1) : path
}
