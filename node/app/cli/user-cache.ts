/** The command's folder in the user's cache, and the records of what submit would otherwise work out again. */
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { orElse } from '../../base/errors.ts'
import { sha256Of } from '../../files/hash-file.ts'

const KEPT_MS = 90 * 86_400_000

type Kind = 'folders' | 'snapshots' | 'states' | 'programs' | 'dry-runs'

export function userCache(name: string): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'peerbatch', name)
}

export function recall<T>(kind: Kind, key: string): T | undefined {
  return orElse(undefined, () => JSON.parse(readFileSync(fileOf(kind, key), 'utf8')))
}

/** A cache that cannot be written costs only time. Old records of the same kind are removed. */
export function remember(kind: Kind, key: string, value: unknown): void {
  orElse(undefined, () => {
    const [folder, file] = [userCache(kind), fileOf(kind, key)]
    mkdirSync(folder, { recursive: true, mode: 0o700 })
    writeFileSync(`${file}.${process.pid}`, JSON.stringify(value))
    renameSync(`${file}.${process.pid}`, file)
    for (const name of readdirSync(folder)) {
      if (statSync(join(folder, name)).mtimeMs < Date.now() - KEPT_MS) rmSync(join(folder, name))
    }
  })
}

function fileOf(kind: Kind, key: string): string {
  return join(userCache(kind), `${sha256Of(key)}.json`)
}
