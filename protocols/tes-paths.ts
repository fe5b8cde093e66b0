/** Paths in a TES task's container, and the POSIX wildcards that its outputs may have. */
import { isWithin, whyNoMountAt } from './mount-rules.ts'

/** The folder in which an executor's exit code is kept. */
export const STATUS_PATH = '/.tes'

/** Without doubled or closing slashes, and without `.` parts. */
export function plainPath(path: string): string {
  const parts = path.split('/').filter((part) => part !== '' && part !== '.')
  return `/${parts.join('/')}`
}

export function whyNoFileAt(path: string): string | undefined {
  const isReserved = whyNoMountAt(path, { hasImage: true }) || isWithin(path, STATUS_PATH)
  return isReserved ? `${path} belongs to the container itself: choose another path, as in /data` : undefined
}

/** Clients of TES 1.0 know no wildcards, and brackets are common in names. So those count only beside a prefix. */
export function isPattern({ path, path_prefix }: { path: string; path_prefix?: string }): boolean {
  return (path_prefix ? /[*?[]/ : /[*?]/).test(path)
}

/** What comes before a pattern's first wildcard or escape. */
export function literalStart(pattern: string): string {
  return pattern.replace(/[*?[\\].*/s, '')
}
