/** Who ran what, and who changed what. Entries are only added, and dropped when they are old. */
import { createHash } from 'node:crypto'
import { LIMITS } from '../../protocols/limits.ts'
import type { Template } from '../../protocols/peer.ts'
import type { AuditEntry } from '../../protocols/rpc/usage.ts'
import { getOrAdd } from '../../src/model/collections/multimap.ts'
import type { JobRecord } from '../../src/model/records/home.ts'
import type { GuestRunRecord } from '../../src/model/records/usage.ts'
import type { Sql } from './sql.ts'
import type { Selection } from './usage.ts'

/** How many entries one page looks at, so that a rare selection does not hold the node up. */
const ENTRIES_PER_SCAN = 50_000

export interface AuditRecord {
  atMs: number
  /** A guest's home. */
  site?: string
  user: string
  action: string
  details: object
  /** Of the entries with one key, only the first is kept. */
  key?: string
}

export class AuditLog {
  readonly #sql: Sql
  /** A template can be megabytes, and a thousand attempts share it. */
  readonly #templates = new WeakMap<Template, { sha256: string; program: object }>()

  constructor(sql: Sql) {
    this.#sql = sql
  }

  add({ atMs, site, user, action, details, key }: AuditRecord): void {
    this.#sql.run(
      'INSERT OR IGNORE INTO audit (at_ms, site, user, action, details, key) VALUES (?, ?, ?, ?, ?, ?)',
      ...[atMs, site, user, action, JSON.stringify(details), key],
    )
  }

  addJob({ id, user, name, spec, submittedMs }: JobRecord): void {
    const { command, script, env, workdir, array, sweep, batch, budgetUsd, steps = {} } = spec
    const programs = Object.entries(steps).map(([step, { command, script }]) => ({ step, command, script }))
    const program = abridged({
      command,
      script,
      steps: programs.length > 0 ? programs : undefined,
      env: namesIn(env),
      workdir,
      array,
      sweep,
      batch,
      budgetUsd,
    })
    this.add({ atMs: submittedMs, user, action: 'job.submit', details: { jobId: id, name, ...program }, key: id })
  }

  /** Tasks that differ only in their index share an entry, so that an array of millions makes one. */
  addGuestRun({ site, user, job, template, task }: GuestRunRecord, atMs: number): void {
    const { sha256, program } = this.#describe(template)
    const { parameters, inputs } = task
    const details = { jobId: job, ...program, ...abridged({ parameters, taskInputs: inputs?.map(nameAndHash) }) }
    const key = hashOf([site, user, job, sha256, parameters, inputs])
    this.add({ atMs, site, user, action: 'guest.run', details, key })
  }

  /** `next` is where the following page starts, if there is one. */
  page(selection: Selection & { action?: string }, from = 0, limit = -1): { entries: AuditEntry[]; next?: number } {
    const { sinceMs = 0, untilMs = Number.MAX_SAFE_INTEGER, site, user, action } = selection
    const start = this.#firstFrom(from)
    if (start === undefined) return { entries: [] }
    const rows = this.#sql.rows<Omit<AuditEntry, 'at' | 'details'> & { position: number; atMs: number; json: string }>(
      `SELECT position, at_ms AS atMs, site, user, action, details AS json FROM audit
       WHERE position >= ?1 AND position < ?2 AND at_ms >= ?3 AND at_ms < ?4
         AND (?5 IS NULL OR site = ?5) AND (?6 IS NULL OR user = ?6) AND (?7 IS NULL OR action = ?7)
       ORDER BY position LIMIT ?8`,
      ...[start, start + ENTRIES_PER_SCAN, sinceMs, untilMs, site, user, action, limit],
    )
    const last = rows.length === limit ? rows.at(-1) : undefined
    return {
      entries: rows.map(({ atMs, site, user, action, json }) => {
        return { at: new Date(atMs).toISOString(), site, user, action, details: JSON.parse(json) }
      }),
      next: this.#firstFrom(last ? last.position + 1 : start + ENTRIES_PER_SCAN),
    }
  }

  /** Drops some of the oldest entries, if they are older than this. */
  prune(beforeMs: number): void {
    if (this.#sql.column('SELECT at_ms < ? FROM audit ORDER BY position LIMIT 1', beforeMs)[0] !== 1) return
    this.#sql.run(
      'DELETE FROM audit WHERE position < (SELECT min(position) FROM audit) + ? AND at_ms < ?',
      ...[ENTRIES_PER_SCAN, beforeMs],
    )
  }

  #firstFrom(position: number): number | undefined {
    return this.#sql.column<number>('SELECT position FROM audit WHERE position >= ? ORDER BY 1 LIMIT 1', position)[0]
  }

  #describe(template: Template): { sha256: string; program: object } {
    const { command, script, batchScript, env, inputs } = template
    return getOrAdd(this.#templates, template, () => ({
      sha256: hashOf(template),
      program: abridged({
        command,
        script,
        args: batchScript?.args,
        env: namesIn(env),
        inputs: inputs.length > 0 ? inputs.map(nameAndHash) : undefined,
      }),
    }))
  }
}

/** Variables often hold secrets, so their values are left out. */
function namesIn(env: object = {}): string[] | undefined {
  const names = Object.keys(env)
  return names.length > 0 ? names : undefined
}

function nameAndHash({ path, sha256 }: { path: string; sha256: string }): object {
  return { path, sha256 }
}

/** Replaces each long value with its start and the hash of the whole. */
export function abridged(details: object): object {
  const entries = Object.entries(details).map(([name, value]) => {
    const text = (typeof value === 'string' ? value : JSON.stringify(value)) ?? ''
    if (text.length <= LIMITS.auditValueLength) return [name, value]
    return [name, { start: text.slice(0, LIMITS.auditValueLength), sha256: hashOf(value) }]
  })
  return Object.fromEntries(entries)
}

function hashOf(value: unknown): string {
  return createHash('sha256')
    .update(typeof value === 'string' ? value : JSON.stringify(value))
    .digest('hex')
}
