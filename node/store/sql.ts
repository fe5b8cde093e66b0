/** One SQLite connection, with its statements prepared once. */
import Database from 'libsql'
import { errorCode } from '../base/errors.ts'

/** Undefined is bound as NULL. */
export type Value = string | number | null | undefined

export class Sql {
  readonly #database: Database.Database
  readonly #statements = new Map<string, Database.Statement>()

  constructor(path: string) {
    this.#database = new Database(path)
  }

  exec(script: string): void {
    this.#database.exec(script)
  }

  run(text: string, ...values: Value[]): void {
    this.#execute('run', text, values)
  }

  rows<Row>(text: string, ...values: Value[]): Row[] {
    return this.#execute('all', text, values) as Row[]
  }

  exists(text: string, ...values: Value[]): boolean {
    return this.rows(text, ...values).length > 0
  }

  /** The first column of each row. */
  column<T>(text: string, ...values: Value[]): T[] {
    return this.rows<Record<string, T>>(text, ...values).map((row) => Object.values(row)[0] as T)
  }

  /** The first column of each row, read as JSON. */
  records<T>(text: string, ...values: Value[]): T[] {
    return this.column<string>(text, ...values).map((json) => JSON.parse(json) as T)
  }

  transaction<T>(work: () => T): T {
    this.run('BEGIN IMMEDIATE')
    try {
      const result = work()
      this.run('COMMIT')
      return result
    } catch (error) {
      // After some errors, a full disk among them, SQLite has rolled back by itself.
      if (this.#database.inTransaction) this.exec('ROLLBACK')
      throw error
    }
  }

  close(): void {
    this.#statements.clear()
    this.#database.close()
  }

  #execute(method: 'run' | 'all', text: string, values: Value[]): unknown {
    const statement = this.#statements.get(text) ?? this.#database.prepare(text)
    // One that fails is prepared afresh, as it may repeat its error.
    this.#statements.delete(text)
    const result = statement[method](values.map((value) => value ?? null))
    this.#statements.set(text, statement)
    return result
  }
}

export function isSqliteError(error: unknown, ...kinds: string[]): boolean {
  return kinds.some((kind) => errorCode(error)?.startsWith(`SQLITE_${kind}`))
}
