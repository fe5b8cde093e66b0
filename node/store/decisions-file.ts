/**
 * What a restore must not undo: the money spent and committed, the users, and what the owner has paused or blocked.
 * The database is the working copy. After each change, and before anyone acts on it, they also go into decisions.json,
 * which no backup holds. Whichever of the two has the higher revision is the later.
 */
import { rmSync, statSync } from 'node:fs'
import { z } from 'zod'
import type { FleetRecord } from '../../src/model/records/fleet.ts'
import { readJson, writeDurably } from '../base/durable-file.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import type { Sql } from './sql.ts'
import { deleteUser, Users } from './users.ts'

const Stamp = z.object({
  /** Triggers raise it with each change. It follows the wall clock, so that two copies of a site can be compared. */
  revision: z.number(),
  /** The folder in which they were made, and its `fingerprintOf`. Both are empty in a database that has yet to be stamped. */
  folder: z.string(),
  fingerprint: z.string(),
})
export type Stamp = z.infer<typeof Stamp>

const Named = z.looseObject({ name: z.string() })

const DecisionsFile = Stamp.extend({
  version: z.literal(1),
  /** The folder in which the site has gone on since. */
  successor: z.string().optional(),
  users: z.array(Named.extend({ addedMs: z.number() })),
  accounts: z.array(Named),
  /** Those that have not ended. */
  instances: z.array(z.looseObject({ request: z.looseObject({ key: z.string() }) })),
  fleet: z.looseObject({}).optional(),
  host: z.looseObject({}).optional(),
})
export type DecisionsFile = z.infer<typeof DecisionsFile>

export class DecisionStore {
  readonly #folder: SiteFolder
  readonly #sql: Sql
  #savedRevision: number | undefined

  constructor(folder: SiteFolder, sql: Sql) {
    this.#folder = folder
    this.#sql = sql
    this.#savedRevision = readDecisions(folder)?.revision
  }

  get stamp(): Stamp {
    return this.#sql.rows<Stamp>('SELECT revision, folder, fingerprint FROM decisions')[0] as Stamp
  }

  /** Does nothing unless they have changed. If it throws, the file is gone, as an outdated one would be believed. */
  save(): void {
    const sql = this.#sql
    const { stamp } = this
    if (stamp.revision === this.#savedRevision) return
    try {
      writeDecisions(this.#folder, {
        version: 1,
        ...stamp,
        users: sql.records('SELECT record FROM users'),
        accounts: sql.records('SELECT record FROM accounts'),
        instances: sql.records('SELECT record FROM instances WHERE ended_ms IS NULL'),
        fleet: sql.records<DecisionsFile['fleet']>('SELECT record FROM fleet')[0],
        host: sql.records<DecisionsFile['host']>('SELECT record FROM host')[0],
      })
    } catch (error) {
      rmSync(this.#folder.decisions, { force: true })
      throw error
    }
    this.#savedRevision = stamp.revision
  }

  /** Puts later decisions in place of the database's. Call within a transaction. */
  adopt({ revision, users, accounts, instances, fleet, host }: DecisionsFile): void {
    const sql = this.#sql
    const addedMs = new Map(users.map((user) => [user.name, user.addedMs]))
    for (const user of new Users(sql).all()) if (addedMs.get(user.name) !== user.addedMs) deleteUser(sql, user.name)
    sql.exec('DELETE FROM accounts; DELETE FROM instances WHERE ended_ms IS NULL; DELETE FROM fleet; DELETE FROM host')

    for (const user of users) sql.run('INSERT OR REPLACE INTO users VALUES (?, ?)', user.name, JSON.stringify(user))
    for (const account of accounts) sql.run('INSERT INTO accounts VALUES (?, ?)', account.name, JSON.stringify(account))
    for (const instance of instances)
      sql.run('INSERT OR REPLACE INTO instances VALUES (?, NULL, ?)', instance.request.key, JSON.stringify(instance))
    if (fleet) sql.run('INSERT INTO fleet VALUES (1, ?)', JSON.stringify(fleet))
    if (host) sql.run('INSERT INTO host VALUES (1, ?)', JSON.stringify(host))
    sql.run('UPDATE decisions SET revision = max(revision, ?) + 1', revision)
  }

  get holdsSpending(): boolean {
    return this.#sql.records<FleetRecord>('SELECT record FROM fleet')[0]?.unconfirmed === true
  }

  /** Nothing is spent until the owner has confirmed what the month has cost. */
  holdSpending(): void {
    this.#sql.run(
      `INSERT INTO fleet VALUES (1, '{"neverJoined":0,"unconfirmed":true}')
       ON CONFLICT DO UPDATE SET record = json_set(record, '$.unconfirmed', json('true'))`,
    )
  }

  /** Records that decisions are made in this folder from now on. */
  stampHere(): void {
    this.#sql.run(
      'UPDATE decisions SET revision = revision + 1, folder = ?1, fingerprint = ?2 WHERE folder != ?1 OR fingerprint != ?2',
      ...[this.#folder.root, fingerprintOf(this.#folder)],
    )
  }
}

/** Tells a folder from every copy of it. The key is never written again, and no copy can keep a file's change time. */
export function fingerprintOf({ key }: SiteFolder): string {
  return String(statSync(key, { bigint: true }).ctimeNs)
}

/** Undefined if the file is missing or damaged. */
export function readDecisions({ decisions }: SiteFolder): DecisionsFile | undefined {
  return DecisionsFile.safeParse(readJson(decisions)).data
}

export function writeDecisions({ decisions }: SiteFolder, file: DecisionsFile): void {
  writeDurably(decisions, `${JSON.stringify(file)}\n`)
}
