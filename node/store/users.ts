/** The users that the owner has added. Only a token's hash is kept; as a token is 256 random bits, a quick one will do. */
import { createHash, randomBytes } from 'node:crypto'
import type { JobId } from '../../protocols/ids.ts'
import type { Sql } from './sql.ts'

const REMOVED = ' (removed)'
const UNFINISHED_JOBS = 'SELECT id FROM progress CROSS JOIN jobs ON jobs.id = progress.job WHERE ended_ms IS NULL'

export interface UserRecord {
  name: string
  tokenSha256: string
  account?: string
  budgetUsd: number
  projects?: string[]
  maxCpus?: number
  readOnly?: boolean
  expiresMs?: number
  addedMs: number
}

export function newToken(): { token: string; tokenSha256: string } {
  const token = randomBytes(32).toString('hex')
  return { token, tokenSha256: hashOf(token) }
}

export function hasExpired({ expiresMs = Infinity }: UserRecord): boolean {
  return expiresMs <= Date.now()
}

function hashOf(token: string): string {
  return createHash('sha256').update(token).digest('hex')
}

/** Their jobs pass to a name that nobody can have, so that a later user of the same name inherits none. */
export function deleteUser(sql: Sql, name: string): void {
  sql.run('DELETE FROM users WHERE name = ?', name)
  sql.run('DELETE FROM uploads WHERE user = ?', name)
  sql.run('UPDATE jobs SET user = user || ?, idempotency_key = NULL WHERE user = ?', REMOVED, name)
  sql.run('UPDATE tes_tasks SET user = user || ? WHERE user = ?', REMOVED, name)
}

/** Every request asks who its user is, so all of them are also in memory. */
export class Users {
  /** Called after each change, as a token may no longer be valid. */
  onChange: (() => void) | undefined
  readonly #sql: Sql
  readonly #byName = new Map<string, UserRecord>()
  readonly #byToken = new Map<string, UserRecord>()

  constructor(sql: Sql) {
    this.#sql = sql
    for (const user of sql.records<UserRecord>('SELECT record FROM users')) this.#remember(user)
  }

  get count(): number {
    return this.#byName.size
  }

  all(): UserRecord[] {
    return [...this.#byName.values()].sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }))
  }

  named(name: string): UserRecord | undefined {
    return this.#byName.get(name)
  }

  withToken(token: string): UserRecord | undefined {
    const user = this.#byToken.get(hashOf(token))
    return user && !hasExpired(user) ? user : undefined
  }

  accountOf(name: string): string | undefined {
    return this.named(name)?.account
  }

  unfinishedJobs(name: string): JobId[] {
    return this.#sql.column(`${UNFINISHED_JOBS} AND user = ?`, name)
  }

  /** Such jobs come back when a backup from before their user's removal is restored. */
  unfinishedJobsOfRemoved(): JobId[] {
    return this.#sql.column(`${UNFINISHED_JOBS} AND user LIKE ?`, `%${REMOVED}`)
  }

  save(user: UserRecord): void {
    this.#sql.run('INSERT OR REPLACE INTO users VALUES (?, ?)', user.name, JSON.stringify(user))
    this.#forget(user.name)
    this.#remember(user)
    this.onChange?.()
  }

  remove(name: string): void {
    this.#sql.transaction(() => deleteUser(this.#sql, name))
    this.#forget(name)
    this.onChange?.()
  }

  #remember(user: UserRecord): void {
    this.#byName.set(user.name, user)
    this.#byToken.set(user.tokenSha256, user)
  }

  #forget(name: string): void {
    this.#byToken.delete(this.named(name)?.tokenSha256 ?? '')
    this.#byName.delete(name)
  }
}
