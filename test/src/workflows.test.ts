import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { at, FAILS, federation, HOUR, MINUTE, SECOND } from '../support/federation.ts'
import { follows, hashOf, nameOf, step, workflows } from '../support/workflows.ts'

describe('needs', () => {
  test('a step waits for every task that it needs, and gets their files at any site', () => {
    const { start, runFor, run, inputs } = workflows([1, 4])
    const job = start({
      sum: step(SECOND, { needs: ['fit', 'note'], ...at('site-2') }),
      fit: step(MINUTE, { array: '3-7:2' }),
      note: step(SECOND, at('site-1')),
    })
    runFor(HOUR)
    expect(job.progress().counts).toMatchObject({ succeeded: 5, pending: 0 })
    for (const name of ['fit/3', 'fit/5', 'fit/7']) expect(run('sum/0').startMs).toBeGreaterThan(run(name).endMs)
    const paths = ['fit/3/out', 'fit/5/out', 'fit/7/out', 'note/0/out']
    expect(inputs('sum/0')).toEqual(Object.fromEntries(paths.map((path) => [path, hashOf(path)])))
    expect(run('sum/0').launch.env.PEERBATCH_JOB_ID).toBe(job.id)
  })

  test('task by task, a task waits for its own predecessor alone, and gets only its files', () => {
    const { start, runFor, run, inputs } = workflows([4])
    start({
      fit: { command: ['sleep', '{ms}'], sweep: { ms: [HOUR, SECOND] } },
      plot: step(SECOND, { array: '1-2', ...follows('fit') }),
    })
    runFor(2 * HOUR)
    expect(run('plot/2').endMs).toBeLessThan(MINUTE)
    expect(run('plot/1').startMs).toBeGreaterThanOrEqual(HOUR)
    expect(inputs('plot/2')).toEqual({ 'fit/1/out': hashOf('fit/1/out') })
  })

  test('`files` deals out what a step made', () => {
    const { start, runFor, inputs } = workflows([2], { paths: () => ['part-0', 'part-1', 'common/a', 'scratch'] })
    start({
      split: step(1),
      work: step(1, { array: '0-1', needs: [{ step: 'split', files: ['part-{index}', 'common'] }] }),
      after: step(1, { needs: [{ step: 'work', files: [] }] }),
    })
    runFor(MINUTE)
    expect(Object.keys(inputs('work/1'))).toEqual(['split/0/common/a', 'split/0/part-1'])
    expect(inputs('after/0')).toEqual({})
  })

  test('each round reads the one before, and what follows reads the last', () => {
    const { start, runFor, inputs, started } = workflows([2])
    const steps = {
      seed: step(1),
      move: step(1, { array: '0-1', needs: ['seed'] }),
      mix: step(1, { needs: ['move'] }),
      report: step(1, { needs: ['mix'] }),
    }
    start(steps, { repeat: { steps: ['move', 'mix'], rounds: 3 } })
    runFor(MINUTE)
    expect(started()).toHaveLength(11)
    expect(Object.keys(inputs('move.1/0'))).toEqual(['seed/0/out'])
    expect(inputs('move.3/1')).toEqual({ 'seed/0/out': hashOf('seed/0/out'), 'mix/0/out': hashOf('mix.2/0/out') })
    expect(inputs('report/0')).toEqual({ 'mix/0/out': hashOf('mix.3/0/out') })
  })

  test('a step that would get too many files fails the job with the reason', () => {
    const paths = Array.from({ length: 25_001 }, (_, at) => `f${at}`)
    const outcome = { result: 'succeeded', outputs: paths.map((path) => ({ path, sha256: path, sizeBytes: 1 })) }
    const { submit, runFor } = federation([2], { behave: () => ({ outcome }) })
    const job = submit(0, { steps: { many: step(1, { array: '0-1' }), sum: step(1, { needs: ['many'] }) } })
    runFor(MINUTE)
    expect(job.state()).toBe('failed')
    expect(job.progress().firstFailure).toMatch(/^step sum: it would get more than 50000 files/)
  })

  test('files that no pattern could name do not count as too many', () => {
    const paths = ['part-0', ...Array.from({ length: 500 }, (_, at) => `scratch-${at}`)]
    const files = ['part-{index}', ...Array.from({ length: 100 }, (_, at) => `option-${at}-{index}`)]
    const { start, runFor, inputs } = workflows([1], { paths: () => paths })
    const job = start({ split: step(1), work: step(1, { needs: [{ step: 'split', files }] }) })
    runFor(MINUTE)
    expect(job.state()).toBe('succeeded')
    expect(Object.keys(inputs('work/0'))).toEqual(['split/0/part-0'])
  })

  test('millions of tasks that wait have no records, and one flag cancels them', () => {
    const { start, runFor, sites } = workflows([2])
    const array = '1-3000000'
    const job = start({
      a: step(SECOND, { array }),
      b: step(SECOND, { array, ...follows('a') }),
      c: step(SECOND, { array, needs: ['b'] }),
    })
    runFor(5 * SECOND)
    job.cancel()
    runFor(MINUTE)
    const { succeeded, cancelled } = job.progress().counts
    expect([job.state(), succeeded + cancelled]).toEqual(['cancelled', 9_000_000])
    expect(sites[0].disk.job(job.id).stages.flatMap(({ tasks }) => tasks).length).toBeLessThan(100)
    expect(sites[0].isIdle).toBe(true)
  })
})

describe('failures', () => {
  test('one stops only what depends on it, and a retry goes on from there', () => {
    const { start, runFor, started, failing, runs } = workflows([4])
    failing.add('fit/1')
    const job = start({
      fit: step(SECOND, { array: '0-2' }),
      plot: step(SECOND, { array: '0-2', ...follows('fit') }),
      sum: step(SECOND, { needs: ['plot'] }),
      mail: step(SECOND, { needs: ['sum'] }),
      other: step(MINUTE),
    })
    runFor(HOUR)
    expect(started().sort()).toEqual(['fit/0', 'fit/1', 'fit/2', 'other/0', 'plot/0', 'plot/2'])
    expect(job.state()).toBe('failed')
    expect(job.progress()).toMatchObject({
      counts: { succeeded: 5, failed: 1, cancelled: 3 },
      firstFailure: 'step fit: task 1: exit code 1',
    })

    failing.clear()
    runs.length = 0
    job.retry({ memoryMiB: 64 })
    runFor(HOUR)
    expect(started()).toEqual(['fit/1', 'plot/1', 'sum/0', 'mail/0'])
    expect(runs.map(({ launch }) => launch.resources.memoryMiB)).toEqual([64, 0, 0, 0])
    expect(job.state()).toBe('succeeded')
    expect(job.progress().counts).toMatchObject({ succeeded: 9, failed: 0, cancelled: 0 })
    expect(job.history()).toContain('retrying 1 failed task')
  })

  test("a retry with more memory replaces what a step's batch options said of it", () => {
    const { start, runFor, failing, sites } = workflows([1])
    failing.add('a/0')
    const job = start({ a: step(1, { batch: { system: 'slurm', options: ['--mem=1G', '--qos=low'] } }) })
    runFor(MINUTE)
    job.retry({ memoryMiB: 4096 })
    runFor(MINUTE)
    expect(sites[0].disk.job(job.id).record.spec.steps.a.batch.options).toEqual(['--qos=low'])
  })

  test('a step that no site can run says so, and holds up no other', () => {
    const { start, runFor, started } = workflows([2, 2])
    const job = start({ wide: step(1, { resources: { cpus: 64 } }), small: step(1) })
    runFor(MINUTE)
    expect(started()).toEqual(['small/0'])
    expect(job.progress().obstacle).toMatch(/^step wide: no known site can run it/)
  })

  const graphs = fc.array(
    fc.record({
      count: fc.constantFrom(1, 3),
      needs: fc.uniqueArray(fc.nat(5), { maxLength: 3 }),
      taskByTask: fc.boolean(),
      fails: fc.constantFrom(false, false, true),
    }),
    { minLength: 1, maxLength: 6 },
  )

  test('in any graph, across restarts and a retry, each task succeeds once and after its needs', () => {
    const property = fc.property(graphs, fc.array(fc.nat(4 * SECOND), { maxLength: 4 }), (graph, crashesMs) => {
      const { start, runFor, runs, failing, sites, reconnect } = workflows([1, 2])
      const steps = graph.map(({ count, needs, taskByTask }, at) => ({
        ...step(SECOND, { array: `0-${count - 1}` }),
        needs: needs
          .filter((other) => other < at)
          .map((other) => ({ step: `s${other}`, taskByTask: taskByTask && graph[other].count === count })),
      }))
      for (const [at, { fails }] of graph.entries()) if (fails) failing.add(`s${at}/0`)
      const job = start(Object.fromEntries(steps.map((fields, at) => [`s${at}`, fields])))
      for (const ms of crashesMs) {
        runFor(ms)
        sites[0].crash()
        sites[0].boot()
        reconnect(sites[0])
      }
      runFor(5 * MINUTE)
      expect(job.state()).toBe(failing.size > 0 ? 'failed' : 'succeeded')
      failing.clear()
      job.retry()
      runFor(HOUR)

      const good = runs.filter(({ result }) => result === 'succeeded')
      const total = graph.reduce((sum, { count }) => sum + count, 0)
      expect([good.length, new Set(good.map(({ launch }) => nameOf(launch))).size]).toEqual([total, total])
      expect(job.progress().counts).toMatchObject({ succeeded: total, pending: 0, failed: 0, cancelled: 0 })
      for (const { launch, index } of runs) {
        const expected = steps[launch.env.PEERBATCH_STEP.slice(1)].needs.flatMap(({ step, taskByTask }) =>
          (taskByTask ? [index] : [0, 1, 2].slice(0, graph[step.slice(1)].count)).map((at) => `${step}/${at}/out`),
        )
        expect(launch.inputs.map(({ sha256 }) => sha256).sort()).toEqual(expected.map(hashOf).sort())
      }
      expect(sites[0].isIdle).toBe(true)
    })
    fc.assert(property, { seed: 8, numRuns: 25 })
  })
})

describe('placement', () => {
  test("a step's excluded sites add to its workflow's", () => {
    const { start, runFor, runs } = workflows([1, 4, 4])
    const excluding = (site) => ({ placement: { excludeSites: [site] } })
    start({ a: step(SECOND, { array: '1-4', ...excluding('site-2') }) }, excluding('site-3'))
    runFor(HOUR)
    expect(runs.map((run) => run.site)).toEqual(Array(4).fill('site-1'))
  })

  const timed = (runMs, fields = {}) => step(runMs, { resources: { timeSeconds: runMs / 1000 }, ...fields })

  test.each([
    ['single tasks', Object.fromEntries([0, 1, 2].map((at) => [`side${at}`, timed(MINUTE)]))],
    ['a bag', { side: timed(MINUTE, { array: '0-2' }) }],
  ])('the critical path goes before %s', (_, others) => {
    const { start, runFor } = workflows([2])
    const job = start({ ...others, first: timed(MINUTE), long: timed(3 * MINUTE, { needs: ['first'] }) })
    runFor(HOUR)
    expect(job.progress().endedMs).toBeLessThan(4 * MINUTE + 5 * SECOND)
  })

  const many = (name, count, fields) => Array.from({ length: count }, (_, at) => [`${name}${at}`, fields])

  test('a site that takes only short tasks gets those, while long ones wait ahead of them', () => {
    const { start, runFor, started } = workflows([
      1,
      { cpus: 2, settings: { lending: { sites: 'all', maxTimeMs: HOUR } } },
    ])
    start(Object.fromEntries([...many('long', 3, timed(5 * HOUR)), ...many('short', 2, timed(MINUTE))]))
    runFor(SECOND)
    expect(started()).toEqual(['long0/0', 'short0/0', 'short1/0'])
  })

  test('a wide workflow reaches more sites than one round asks', () => {
    const { start, runFor, started } = workflows(Array(20).fill(1))
    start(Object.fromEntries(many('s', 30, timed(HOUR))))
    runFor(SECOND)
    expect(started()).toHaveLength(20)
  })

  test.each([
    [2 ** 10, 'site-3'],
    [2 ** 33, 'site-2'],
  ])('with an input of %i bytes at a busy site, a task runs at %s', (sizeBytes, site) => {
    const { start, submit, runFor, run, sites } = workflows([1, 1, 1], { sizeBytes })
    start({ make: timed(SECOND, at('site-2')), use: timed(SECOND, { needs: ['make'], ...at('site-2', 'site-3') }) })
    runFor(SECOND / 2)
    submit(MINUTE, { resources: { time: '1m' }, ...at('site-2') }, sites[1])
    runFor(HOUR)
    expect(run('use/0').site).toBe(site)
  })
})

describe('after', () => {
  const behave = (_site, { env }) => (env.FAIL ? FAILS : {})

  test.each([
    ['succeeded', 'succeeded', 'cancelled'],
    ['failed', 'cancelled', 'succeeded'],
    ['ended', 'succeeded', 'succeeded'],
    ['started', 'succeeded', 'succeeded'],
  ])('a job that awaits "%s" has %s after a success, and %s after a failure', (when, afterGood, afterBad) => {
    const { submit, runFor, sites } = federation([8], { behave })
    const earlier = [submit(MINUTE), submit(1, { env: { FAIL: 1 } })]
    const awaiting = () => earlier.map(({ id }) => submit(1, { after: [{ job: id, when }] }))
    const early = awaiting()
    runFor(SECOND)
    expect(early[0].runs()).toHaveLength(when === 'started' ? 1 : 0)
    sites[0].crash()
    sites[0].boot()
    runFor(HOUR)
    const late = awaiting()
    runFor(HOUR)
    for (const jobs of [early, late]) expect(jobs.map((job) => job.state())).toEqual([afterGood, afterBad])
  })

  test.each([
    ['failed', 'cancelled'],
    ['succeeded', 'cancelled'],
    ['started', 'cancelled'],
    ['ended', 'succeeded'],
  ])('a job that awaits "%s" of one whose turn never came has %s', (when, state) => {
    for (const kind of [{}, { steps: { only: step(1) } }]) {
      const { submit, runFor } = federation([2])
      const first = submit(SECOND)
      const skipped = submit(1, { ...kind, after: [{ job: first.id, when: 'failed' }] })
      const early = submit(1, { ...kind, after: [{ job: skipped.id, when }] })
      runFor(MINUTE)
      const late = submit(1, { after: [{ job: skipped.id, when }] })
      runFor(MINUTE)
      expect([skipped, early, late].map((job) => job.state())).toEqual(['cancelled', state, state])
      if (state === 'cancelled') expect(early.progress().unmet).toMatch(/that job was cancelled and never ran$/)
    }
  })

  test.each([{}, { steps: { only: step(3_600) } }])('a cancelled job has failed only if it ran: %j', (kind) => {
    const { submit, runFor } = federation([1])
    const [running, queued] = [submit(HOUR, kind), submit(HOUR, kind)]
    const rescues = [running, queued].map(({ id }) => submit(1, { after: [{ job: id, when: 'failed' }] }))
    runFor(SECOND)
    queued.cancel()
    running.cancel()
    runFor(MINUTE)
    expect([running.runs().length, queued.runs().length]).toEqual([1, 0])
    expect(rescues.map((job) => job.state())).toEqual(['succeeded', 'cancelled'])
  })

  test('a chain is cancelled with its cause, and can be retried link by link', () => {
    const { submit, start, runFor, failing, started } = workflows([2])
    failing.add('a/0')
    const first = start({ a: step(1) })
    const second = start({ b: step(1) }, { after: [first.id] })
    const third = submit(1, { after: [first.id, second.id] })
    runFor(MINUTE)
    expect(second.progress().unmet).toBe(`it was to run once job ${first.id} had succeeded, and that job failed`)
    expect([third.state(), started()]).toEqual(['cancelled', ['a/0']])
    failing.clear()
    for (const job of [first, second, third]) job.retry({ memoryMiB: 64 })
    runFor(MINUTE)
    expect([first, second, third].map((job) => job.state())).toEqual(Array(3).fill('succeeded'))
    expect(third.runs()[0].launch.resources.memoryMiB).toBe(64)
  })
})
