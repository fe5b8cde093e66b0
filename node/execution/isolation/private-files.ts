/**
 * Finds what not every account may read, among the folders that a sandbox shows. A sandbox that root did not start runs
 * under its starter's own account, so the kernel would let the task read all that this account can.
 */
import { execFile } from 'node:child_process'
import { dirname } from 'node:path'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import { settingPaths } from './system-paths.ts'

/** Each costs every sandbox a mount. */
const MAX_PRIVATE_FILES = 1_000
/** A search is repeated only after this many times as long as it took. */
const REST_FACTOR = 20
/** Tasks do not wait for the repeat of a search that took longer. */
const PATIENCE_MS = 1_000
const CLOSED_TO_OTHERS = '! -type l ( ! -perm -o=r -o -type d ! -perm -o=x ) -prune -print0'.split(' ')

interface Search {
  last?: { found: string[]; tookMs: number; endedMs: number }
  running?: Promise<string[]>
}

/** By the folders that are searched. */
const searches = new Map<string, Search>()

/** Among the system's settings, /usr/local and `paths`. A folder stands for all that is in it. */
export async function privateFiles(paths: string[]): Promise<string[]> {
  const groups = [settingPaths(), ['/usr/local'], ...paths.map((path) => [path])]
  const found = (await Promise.all(groups.map(findClosedLately))).flat()
  if (found.length <= MAX_PRIVATE_FILES) return found
  throw new Error(
    `over ${MAX_PRIVATE_FILES} files that a sandbox would show are closed to other accounts, such as ${found.at(-1)}: ` +
      'close the folder that holds them (chmod o-rx), or open them (chmod -R o+rX)',
  )
}

async function findClosedLately(tops: string[]): Promise<string[]> {
  const key = tops.join('\0')
  const search = getOrAdd(searches, key, () => ({}))
  const { last } = search
  const beganMs = performance.now()
  if (last && beganMs - last.endedMs < REST_FACTOR * last.tookMs) return last.found
  if (!search.running) {
    search.running = findClosed(tops)
    search.running.then(
      (found) =>
        searches.set(key, { last: { found, tookMs: performance.now() - beganMs, endedMs: performance.now() } }),
      () => searches.delete(key),
    )
  }
  return last && last.tookMs >= PATIENCE_MS ? last.found : search.running
}

function findClosed(tops: string[]): Promise<string[]> {
  return new Promise((resolve, reject) => {
    execFile('find', ['-H', ...tops, ...CLOSED_TO_OTHERS], { cwd: '/', maxBuffer: Infinity }, (error, stdout) => {
      // Status 1 is for a path that is missing, or out of this account's reach.
      if (error && error.code !== 1) return reject(new Error(`cannot search ${tops[0]}: ${error.message}`))
      resolve(stdout.split('\0').filter(Boolean).map(nameable))
    })
  })
}

/** A name that is not UTF-8 cannot be passed on, so its folder stands for it. */
function nameable(path: string): string {
  return path.includes('\uFFFD') ? nameable(dirname(path)) : path
}
