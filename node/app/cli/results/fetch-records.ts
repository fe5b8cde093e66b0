/**
 * Remembers what `fetch` put in each folder, so that the next one can tell earlier results from the user's own files.
 * The records lie in the user's cache, as the folder itself should hold the results and nothing else.
 */
import { createHash } from 'node:crypto'
import { mkdirSync, readFileSync, realpathSync, statSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, join } from 'node:path'
import { z } from 'zod'

const FetchRecord = z.object({ jobId: z.string(), paths: z.array(z.string()) })
export type FetchRecord = z.infer<typeof FetchRecord>

/** Undefined if there is none, or the cache was cleared. */
export function readFetchRecord(folder: string): FetchRecord | undefined {
  try {
    return FetchRecord.parse(JSON.parse(readFileSync(fileFor(folder), 'utf8')))
  } catch {
    return undefined
  }
}

export function writeFetchRecord(folder: string, record: FetchRecord): void {
  try {
    const file = fileFor(folder)
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
    writeFileSync(file, JSON.stringify(record))
  } catch {
    // An account with no home folder can still fetch.
  }
}

/** The name depends on the inode and its birth, so a folder that is removed and made again has no record. */
function fileFor(folder: string): string {
  const { ino, birthtimeMs } = statSync(folder)
  const name = createHash('sha256')
    .update(`${realpathSync(folder)} ${ino} ${birthtimeMs}`)
    .digest('hex')
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'peerbatch', 'fetched', name)
}
