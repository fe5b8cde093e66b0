import { expect, onTestFinished, test, vi } from 'vitest'
import { CoreStore } from '../../../node/store/core-store.ts'
import { MIGRATIONS } from '../../../node/store/migrations.ts'
import { Sql } from '../../../node/store/sql.ts'
import { JobSpec } from '../../../protocols/job-spec.ts'
import { freshProgress } from '../../../src/model/records/home.ts'
import { takeSnapshot } from '../../../src/model/snapshot.ts'
import { Disk } from '../../../testnet/simulator/disk.ts'
import { runFaults } from '../../../testnet/simulator/faults/run.ts'

const COMMITS_PER_COMPARISON = 10

/** The two stores return a table's rows in different orders. */
function sorted(value) {
  if (!value || typeof value !== 'object') return value
  if (Array.isArray(value)) return value.map((item) => JSON.stringify(sorted(item))).sort()
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, sorted(field)]))
}

test.each([1, 2, 3, 4, 5, 6])(
  "SQLite's indexes hide nothing that the simulator's disk gives a core, seed %i",
  (seed) => {
    const stores = new Map<Disk, CoreStore | undefined>()
    const { commit } = Disk.prototype
    let commits = 0
    const spy = vi.spyOn(Disk.prototype, 'commit').mockImplementation(function (this: Disk, iterable) {
      const writes = [...iterable]
      // A copy starts with records that no commit here has seen, so it is not compared.
      if (!stores.has(this))
        stores.set(this, copies.mock.results.some(({ value }) => value === this) ? undefined : open())
      const store = stores.get(this)
      commit.call(this, writes)
      store?.commit(writes, 0)
      if (!store || writes.length === 0 || ++commits % COMMITS_PER_COMPARISON > 0) return
      expect(sorted(store.snapshot())).toEqual(sorted({ ...this.snapshot(), software: [] }))
    })
    const copies = vi.spyOn(Disk.prototype, 'copy')
    onTestFinished(() => [spy, copies].forEach((each) => void each.mockRestore()))
    runFaults(seed)
    expect(commits).toBeGreaterThan(COMMITS_PER_COMPARISON)
  },
)

function open() {
  const sql = new Sql(':memory:')
  for (const migration of MIGRATIONS) sql.exec(migration)
  onTestFinished(() => sql.close())
  return new CoreStore(sql, 'self')
}

test('what has ended is left out, unless a host still holds an attempt of it', () => {
  const ended = (id) => ({ ...freshProgress(id, 1), endedMs: 1 })
  const tasks = { 'held.1': [{ state: 'cancelled', open: [{}] }], 'held.0': [{ state: 'succeeded', open: [] }] }
  const { jobs, instances } = takeSnapshot(
    {
      jobs: () => ['over', 'held'].map((id) => ({ record: { id, spec: { steps: {} } }, progress: ended(id) })),
      stages: (id) => [ended(`${id}.0`), ended(`${id}.1`)],
      stageInputs: (id) => ({ id }),
      tasks: (id) => tasks[id] ?? [],
      table: (name) => (name === 'instances' ? [{ id: 'gone', endedMs: 1 }, { id: 'up' }] : []),
    },
    false,
  )
  expect(jobs.map(({ record }) => record.id)).toEqual(['held'])
  expect(jobs[0].stages.map(({ inputs, tasks }) => [inputs, tasks.length])).toEqual([
    [undefined, 0],
    [{ id: 'held.1' }, 1],
  ])
  expect(instances).toEqual([{ id: 'up' }])
})

test.each(['j', 'j.0'])('SQLite finds an ended job by a live task of %s', (owner) => {
  const store = open()
  const spec = JobSpec.parse({ steps: { a: { command: ['true'] } } })
  const task = { job: owner, task: 0, state: 'cancelled', open: [{}] }
  const writes = [
    { kind: 'job', record: { id: 'j', user: 'owner', name: 'j', submittedMs: 0, spec } },
    { kind: 'progress', record: { ...freshProgress('j', 1), endedMs: 1 } },
    { kind: 'stage', record: { ...freshProgress('j.0', 1), endedMs: 1 } },
    { kind: 'task', record: task },
  ]
  store.commit(writes, 0)
  expect(store.snapshot().jobs).toHaveLength(1)
  store.commit([{ kind: 'task', record: { ...task, open: [] } }], 0)
  expect(store.snapshot().jobs).toEqual([])
})
