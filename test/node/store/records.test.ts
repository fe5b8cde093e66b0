import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { AuditLog } from '../../../node/store/audit-log.ts'
import { CoreStore } from '../../../node/store/core-store.ts'
import { JobQueries } from '../../../node/store/job-queries.ts'
import { MIGRATIONS } from '../../../node/store/migrations.ts'
import { Sql } from '../../../node/store/sql.ts'
import { Usage } from '../../../node/store/usage.ts'
import { UserFiles } from '../../../node/store/user-files.ts'
import { JobSpec } from '../../../protocols/job-spec.ts'
import { Core } from '../../../src/core.ts'
import { Random } from '../../../src/model/random.ts'
import { freshProgress } from '../../../src/model/records/home.ts'
import { DEFAULT_SETTINGS } from '../../../testnet/simulator/defaults.ts'

const HOUR = 3_600_000

function database() {
  const sql = new Sql(':memory:')
  for (const migration of MIGRATIONS) sql.exec(migration)
  onTestFinished(() => sql.close())
  return sql
}

test('a period gets the part of each run that falls in it, so adjacent periods add up', () => {
  const sql = database()
  const usage = new Usage(sql)
  const run = fc.record({ startMs: fc.nat(20 * HOUR), ranMs: fc.nat(20 * HOUR), cpus: fc.integer({ min: 1, max: 64 }) })
  const total = (selection, field) => usage.rows(selection).reduce((sum, row) => sum + row[field], 0)
  fc.assert(
    fc.property(fc.array(run, { maxLength: 4 }), fc.nat(40), (runs, hour) => {
      sql.run('DELETE FROM usage')
      for (const run of runs)
        usage.add({ kind: 'lent', site: 'a', user: 'b', gpus: 1, ...run }, run.startMs + run.ranMs)
      const cutMs = hour * HOUR
      const expected = (untilMs) =>
        runs.reduce((sum, run) => sum + (run.cpus * Math.max(0, Math.min(run.ranMs, untilMs - run.startMs))) / HOUR, 0)
      expect(total({ untilMs: cutMs }, 'cpuHours')).toBeCloseTo(expected(cutMs))
      expect(total({ sinceMs: cutMs }, 'cpuHours')).toBeCloseTo(expected(Infinity) - expected(cutMs))
      expect(total({}, 'attempts')).toBe(runs.length)
    }),
    { seed: 1, numRuns: 40 },
  )
})

test('the audit log is read in pages, and loses only what is old', () => {
  const audit = new AuditLog(database())
  for (let atMs = 0; atMs < 10; atMs++) audit.add({ atMs, user: atMs % 2 ? 'ada' : 'bob', action: 'x', details: {} })
  const times = () => {
    const found = []
    for (let page = { entries: [], next: 0 }; page.next !== undefined; found.push(...page.entries)) {
      page = audit.page({ user: 'ada' }, page.next, 2)
    }
    return found.map(({ at }) => Date.parse(at))
  }
  expect(times()).toEqual([1, 3, 5, 7, 9])
  audit.prune(5)
  expect(times()).toEqual([5, 7, 9])
})

test('a guest gets an entry for each different thing that it runs, of bounded size', () => {
  const audit = new AuditLog(database())
  const run = (script, task) =>
    audit.addGuestRun({ site: 'a', user: 'b', job: 'c', template: { script, env: {}, inputs: [] }, task }, 0)
  const long = '#'.repeat(100_000)
  for (const index of [1, 2]) run(long, { index })
  run(`${long}\nother`, { index: 3 })
  run(long, { index: 4, parameters: { c: '1' } })
  const { entries } = audit.page({})
  expect(entries.map(({ details }) => details.parameters)).toEqual([undefined, undefined, { c: '1' }])
  expect(entries[0].details.script).not.toEqual(entries[1].details.script)
  expect(JSON.stringify(entries).length).toBeLessThan(15_000)
})

test('the jobs in a database of the first format are listed and booted', () => {
  const sql = new Sql(':memory:')
  onTestFinished(() => sql.close())
  sql.exec(MIGRATIONS[0])
  for (const [id, fields] of Object.entries({ plain: {}, capped: { siteCaps: { hpc: '5h' } } })) {
    const spec = { ...JobSpec.parse({ command: ['true'], ...fields }), array: '1-1000' }
    const record = JSON.stringify({ id, user: 'owner', name: id, spec, inputBytes: {}, submittedMs: 0 })
    sql.run("INSERT INTO jobs VALUES (NULL, ?1, 'owner', ?1, 0, NULL, 0, NULL, ?2)", id, record)
    sql.run("INSERT INTO progress VALUES (?, 'pending', NULL, ?)", id, JSON.stringify(freshProgress(id, 1_000)))
  }
  for (const migration of MIGRATIONS.slice(1)) sql.exec(migration)
  const queries = new JobQueries(sql)
  expect(['plain', 'capped'].map((id) => queries.summary(id).siteCaps)).toEqual([{}, { hpc: '5h' }])
  const snapshot = new CoreStore(sql, 'lab').snapshot()
  expect(snapshot.jobs).toHaveLength(2)
  expect(() => new Core({ id: 'lab', name: 'lab' }, DEFAULT_SETTINGS, snapshot, new Random(1), 0)).not.toThrow()
})

test("a checkpoint's files are its user's, until another replaces them or the job is deleted", () => {
  const sql = database()
  const [store, files] = [new CoreStore(sql, 'self'), new UserFiles(sql)]
  const [a, b, c] = ['a', 'b', 'c'].map((digit) => digit.repeat(64))
  const saved = (...hashes) => ({
    kind: 'checkpoint-files',
    record: { job: 'job1.0', task: 0, files: hashes.map((sha256) => ({ sha256, sizeBytes: 1 })) },
  })
  const spec = JobSpec.parse({ command: ['true'] })
  store.commit(
    [
      { kind: 'job', record: { id: 'job1', user: 'ada', name: 'long', spec, inputBytes: {}, submittedMs: 0 } },
      saved(a, b),
    ],
    0,
  )
  expect(store.commit([saved(b, c)], 0)).toEqual([a])
  expect([files.has('ada', a), files.has('ada', c), files.has('bob', c)]).toEqual([false, true, false])
  expect(store.commit([{ kind: 'delete-job', record: { id: 'job1' } }], 0).sort()).toEqual([b, c])
})
