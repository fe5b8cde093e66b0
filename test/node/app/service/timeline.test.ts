import { expect, onTestFinished, test, vi } from 'vitest'
import { tasks } from '../../../../node/app/service/queries/tasks.ts'
import { timeline } from '../../../../node/app/service/queries/timeline.ts'
import { CoreStore } from '../../../../node/store/core-store.ts'
import { JobQueries } from '../../../../node/store/job-queries.ts'
import { MIGRATIONS } from '../../../../node/store/migrations.ts'
import { Sql } from '../../../../node/store/sql.ts'
import { JobSpec } from '../../../../protocols/job-spec.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { freshProgress } from '../../../../src/model/records/home.ts'

const jobId = 'job'

/** A stored array whose tasks each ran for a second, one after another. */
function siteWith(states: string[]) {
  const sql = new Sql(':memory:')
  for (const migration of MIGRATIONS) sql.exec(migration)
  onTestFinished(() => sql.close())
  const spec = JobSpec.parse({ command: ['true'], array: `1-${states.length}` })
  const progress = { ...freshProgress(jobId, 0), untouchedFrom: states.length }
  const writes = states.flatMap((state, task) => {
    progress.counts[state]++
    const common = { job: jobId, task, site: 'lab', startedMs: 1000 * task }
    const open = [{ host: { name: 'lab' }, standing: 'current', phase: state, isRented: true }]
    if (state === 'running' || state === 'queued')
      return { kind: 'task', record: { ...common, state, open, results: 0 } }
    return [
      { kind: 'task', record: { ...common, state, open: [], results: 1 } },
      { kind: 'result', record: { ...common, position: 0, outcome: { result: state, ranMs: 1000 } } },
    ]
  })
  const job = { id: jobId, user: 'owner', name: 'array', spec, inputBytes: {}, submittedMs: 0 }
  new CoreStore(sql, 'lab').commit([{ kind: 'job', record: job }, { kind: 'progress', record: progress }, ...writes], 0)
  return {
    clock: { nowMs: Date.now },
    driver: { core: { doubtsAbout: () => [] } },
    storage: { jobs: new JobQueries(sql) },
  }
}

test("a small job's timeline has every attempt that started, with those on instances apart", () => {
  const at = (seconds: number) => new Date(1000 * seconds).toISOString()
  expect(timeline(siteWith(['succeeded', 'failed', 'running', 'queued']), { jobId })).toMatchObject({
    oneTaskIn: 1,
    runs: [
      { index: 1, site: 'lab', state: 'succeeded', startedAt: at(0), endedAt: at(1) },
      { index: 2, site: 'lab', state: 'failed', startedAt: at(1), endedAt: at(2) },
      { index: 3, site: 'lab (rented)', state: 'running', startedAt: at(2), endedAt: null },
    ],
  })
})

test("a large job's timeline is an even sample of all of it", () => {
  const count = 2 * LIMITS.timelineTasks + 4
  const { runs, oneTaskIn } = timeline(siteWith(Array(count).fill('succeeded')), { jobId })
  expect(oneTaskIn).toBe(4)
  expect(runs.map((run) => run.index)).toEqual(Array.from({ length: count / 4 }, (_, at) => 1 + 4 * at))
})

test('tasks are listed by state, in order and in pages, whichever index finds them', async () => {
  const states = ['succeeded', 'failed', 'cancelled', 'running', 'queued']
  const site = siteWith([...states, ...states, ...states])
  for (const [at, state] of states.entries()) {
    const first = await tasks(site, { jobId, state, limit: 2 }, {})
    const rest = await tasks(site, { jobId, state, limit: 2, cursor: first.nextCursor }, {})
    expect([...first.tasks, ...rest.tasks].map((task) => task.index)).toEqual([at + 1, at + 6, at + 11])
  }
})

test('a caller that polls has the stored spec read once', async () => {
  const site = siteWith(['running', 'queued'])
  const read = vi.spyOn(site.storage.jobs, 'record')
  const pages = await Promise.all([1, 2, 3].map(() => tasks(site, { jobId, limit: 10 }, {})))
  const counts = pages.map((page) => page.tasks.length)
  expect([counts, read.mock.calls.length]).toEqual([[2, 2, 2], 1])
})
