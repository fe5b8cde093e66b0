import { linkSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { RPC_ERROR } from '../../node/app/client/index.ts'
import { identify } from '../../node/execution/processes/process-table.ts'
import { Job, linesOf, only, sha256, sharedFederation } from '../support/shared-testnet.ts'

const federation = sharedFederation({ cpus: [1, 4, 4] })
const home = federation.site(1)
const host = federation.site(2)
const other = federation.site(3)

describe('files', () => {
  test('an array runs on both peers from a staged input, which each is sent once', async () => {
    const days = Array.from({ length: 66 }, (_, at) => `day ${1 + Math.floor((Math.sqrt(8 * at + 1) - 1) / 2)}\n`)
    const input = await home.upload('data/days.txt', days.join(''))
    const gate = federation.gate()
    const script = `${gate.wait}; grep -cx "day $PEERBATCH_TASK_INDEX" data/days.txt > count`
    const job = await home.submit({ script, inputs: [input], array: '1-11' })
    await job.reaches({ running: 9 })
    // A second transfer would replace the file, and the extra link keeps its inode from being used again.
    const copies = [host, other].map((site) => site.blobPath(input.sha256))
    for (const copy of copies) linkSync(copy, federation.scratch('link'))
    gate.open()
    await job.ends()

    const to = federation.scratch('counts')
    expect(await home.cli('fetch', job.id, '--to', to)).toMatchObject({ code: 0 })
    for (let day = 1; day <= 11; day++) expect(readFileSync(join(to, `${day}/count`), 'utf8')).toBe(`${day}\n`)

    await home.run({ command: ['test', '-s', input.path], inputs: [input], array: '1-8', placement: only(host, other) })
    expect(copies.map((copy) => statSync(copy).nlink)).toEqual([2, 2])
  })

  test('submit --wait carries a program with its run bit to a peer, and its outputs back', async () => {
    const program = federation.scratch('greet')
    writeFileSync(program, '#!/bin/sh\nmkdir out; echo "hello from $PEERBATCH_SITE" > "out/a b"', { mode: 0o755 })
    const args = ['submit', '--wait', '--to', 'results', '--site', host.name, '--inputs', 'greet', '--', './greet']
    const cwd = join(program, '..')
    expect(await federation.testnet.cli(0, args, { cwd })).toMatchObject({ code: 0 })
    expect(readFileSync(join(cwd, 'results/out/a b'), 'utf8')).toBe('hello from site-2\n')
  })

  test('a host deletes outputs once the home has them, and the home when the job is deleted', async () => {
    const input = await home.upload('in', 'for this job alone')
    const shared = await home.upload('shared', 'for two jobs')
    const job = await home.run({ script: 'echo made > out', inputs: [input, shared], placement: only(host) })
    await home.run({ command: ['true'], inputs: [shared] })
    const output = sha256('made\n')
    expect(home.has(output)).toBe(true)
    await expect.poll(() => host.has(output)).toBe(false)

    await job.delete()
    expect([input.sha256, output, shared.sha256].map((hash) => home.has(hash))).toEqual([false, false, true])
    await expect(job.status()).rejects.toMatchObject({ code: RPC_ERROR.notFound })
  })

  test('an output that many tasks made twice over is freed with its job', async () => {
    const job = await home.run({ script: 'echo same | tee a > b', array: '1-6', placement: only(home, host) })
    await job.delete()
    expect(home.has(sha256('same\n'))).toBe(false)
    await expect.poll(() => host.has(sha256('same\n'))).toBe(false)
  })
})

describe('tasks', () => {
  test('a task gets its own variables and nothing of the node', async () => {
    const env = { TEXT: '$(id) {x} "{c}"', MKL_NUM_THREADS: '7' }
    const job = await home.run({
      command: ['env'],
      env,
      sweep: { c: ['007'] },
      resources: { cpus: 2 },
      placement: only(host),
    })
    const lines = (await job.log()).trimEnd().split('\n')
    expect(Object.fromEntries(lines.map((line) => line.split(/=(.*)/, 2)))).toEqual({
      PATH: expect.any(String),
      HOME: expect.stringContaining(host.folder.work),
      TMPDIR: expect.stringMatching(/^\/tmp\/pb-\w+\/tmp$/),
      USER: expect.any(String),
      CUDA_VISIBLE_DEVICES: '',
      OMP_NUM_THREADS: '2',
      OPENBLAS_NUM_THREADS: '2',
      MKL_NUM_THREADS: '7',
      BLIS_NUM_THREADS: '2',
      VECLIB_MAXIMUM_THREADS: '2',
      NUMEXPR_NUM_THREADS: '2',
      NUMBA_NUM_THREADS: '2',
      RAYON_NUM_THREADS: '2',
      POLARS_MAX_THREADS: '2',
      GOMAXPROCS: '2',
      PEERBATCH_JOB_ID: job.id,
      PEERBATCH_TASK_INDEX: '0',
      PEERBATCH_ATTEMPT: '1',
      PEERBATCH_SITE: 'site-2',
      PEERBATCH_PARAM_C: '007',
      TEXT: '$(id) {x} "007"',
    })
  })

  test('a sweep runs every combination, each with its own inputs', async () => {
    const inputs = await Promise.all(
      ['a', 'b'].map(async (fold) => ({ ...(await home.upload(`${fold}.csv`, fold)), pattern: '{fold}.csv' })),
    )
    const sweep = { c: ['0.10', '1'], fold: ['a', 'b'] }
    const job = await home.run({ command: ['sh', '-c', 'echo {c} *.csv'], inputs, sweep })
    const tasks = await job.tasks()
    expect(new Set(tasks.map(({ parameters }) => JSON.stringify(parameters))).size).toBe(4)
    for (const { index, parameters } of tasks) {
      expect(await job.log({ index })).toBe(`${parameters.c} ${parameters.fold}.csv\n`)
    }
  })

  test('a failed attempt is retried in a fresh folder', async () => {
    const script = 'test ! -e left && touch left && test "$PEERBATCH_ATTEMPT" = 3'
    const job = await home.run({ script, retries: 5, placement: only(host) })
    expect(await job.tasks()).toMatchObject([{ attempts: 3, exitCode: 0, reason: null }])
  })

  test('a failed task brings home its outputs, its logs and its first cause', async () => {
    const script = 'echo half > part; echo out; echo err >&2; exit $((PEERBATCH_ATTEMPT + 2))'
    const job = await home.run({ script, retries: 1, placement: only(host) }, 'failed')
    expect(await job.tasks()).toMatchObject([{ attempts: 2, exitCode: 4, reason: 'exit code 4 (first: exit code 3)' }])
    expect(await job.outputs()).toMatchObject([{ path: 'part', sha256: sha256('half\n') }])
    expect(home.has(sha256('half\n'))).toBe(true)
    expect([await job.log(), await job.log({ log: 'stderr' })]).toEqual(['out\n', 'err\n'])
  })

  test('the time limit ends a task, and a retry with more time keeps the earlier log', async () => {
    const gate = federation.gate()
    const script = `echo "attempt $PEERBATCH_ATTEMPT"; ${gate.wait}`
    const job = await home.run({ script, resources: { time: '3s' }, placement: only(host) }, 'failed')
    expect(await job.tasks()).toMatchObject([{ reason: expect.stringMatching(/^time limit/) }])

    gate.open()
    expect(await home.cli('retry', job.id, '--time', '1h')).toMatchObject({ code: 0 })
    await job.ends()
    expect([await job.log({ attempt: 1 }), await job.log()]).toEqual(['attempt 1\n', 'attempt 2\n'])
  })

  test('retry runs only the failed tasks', async () => {
    const script = 'test "$PEERBATCH_TASK_INDEX.$PEERBATCH_ATTEMPT" != 2.1'
    const job = await home.run({ script, array: '1-3' }, 'failed')
    expect(await home.client.call('job.retry', { jobId: job.id })).toEqual({ retried: 1 })
    await job.ends()
    expect((await job.tasks()).map((task) => task.attempts)).toEqual([1, 2, 1])
  })

  test('a cancel ends every process at a peer, detached ones too', async () => {
    const pids = federation.scratch('pids')
    const script = `(setsid env -i sleep 600 & echo $! >> ${pids}); echo $$ >> ${pids}; exec sleep 600`
    const job = await home.submit({ script, placement: only(host) })
    await expect.poll(() => linesOf(pids)).toHaveLength(2)
    await expect(job.delete()).rejects.toMatchObject({ code: RPC_ERROR.conflict })

    expect(await job.cancel()).toMatchObject({ state: 'cancelled' })
    await expect.poll(() => linesOf(pids).filter((pid) => identify(Number(pid)))).toEqual([])
  })

  test('explain tells who offered, who declined and why, and when a queued task should start', async () => {
    const gate = federation.gate()
    const spec = { script: gate.wait, resources: { cpus: 4, time: '1h' }, placement: only(home, host) }
    const first = await home.submit(spec)
    await first.reaches({ running: 1 })
    const second = await home.submit(spec)
    await second.reaches({ queued: 1 })

    const history = await second.history()
    expect(history).toMatch(/site-1 declined: it has no machine with 4 CPUs/)
    expect(history).toMatch(/assigned 1 task to site-2, expected to start in about (1h|59m)/)
    expect((await home.cli('explain', second.id)).stdout).toContain('expected start: ')
    gate.open()
    await second.ends()
  })
})

describe('jobs', () => {
  test('ten million tasks are submitted, listed and cancelled without being touched', async () => {
    const job = await home.submit({ command: ['sleep', '600'], array: '1-10000000' })
    await job.reaches({ running: 9 })
    expect(await job.cancel()).toMatchObject({ counts: { cancelled: 10_000_000 } })
    expect(await home.client.call('job.tasks', { jobId: job.id, cursor: '9999999' })).toMatchObject({
      tasks: [{ index: 10_000_000, state: 'cancelled', attempts: 0 }],
      nextCursor: null,
    })
    expect(statSync(home.folder.database).size).toBeLessThan(5_000_000)
  })

  test('pages of tasks run on from those that were placed to those that were not', async () => {
    const job = await home.submit({ command: ['sleep', '600'], array: '1-19:2', maxParallel: 4 })
    await job.reaches({ running: 4 })
    const indexes = async (state?: 'pending' | 'running') => {
      const found = []
      for (let cursor: string | null | undefined; cursor !== null; ) {
        const page = await home.client.call('job.tasks', { jobId: job.id, state, limit: 3, cursor })
        found.push(...page.tasks.map((task) => task.index))
        cursor = page.nextCursor
      }
      return found
    }
    expect(await indexes()).toEqual([1, 3, 5, 7, 9, 11, 13, 15, 17, 19])
    expect(await indexes('running')).toEqual([1, 3, 5, 7])
    expect(await indexes('pending')).toEqual([9, 11, 13, 15, 17, 19])
    await job.cancel()
  })

  test('pages of jobs run from the newest, and a site lists only its own', async () => {
    for (const name of ['a', 'b', 'c']) await other.run({ name, command: ['true'] })
    const first = await other.client.call('job.list', { limit: 2 })
    const second = await other.client.call('job.list', { limit: 2, cursor: first.nextCursor })
    expect([...first.jobs, ...second.jobs].map((job) => job.name)).toEqual(['c', 'b', 'a'])
    expect(second.nextCursor).toBeNull()
    expect(await other.client.call('job.list', { state: 'failed' })).toMatchObject({ jobs: [] })
  })

  test('one idempotency key makes one job, and is refused for another spec', async () => {
    const runs = federation.scratch('runs')
    const submit = (script: string) => home.client.call('job.submit', { spec: { script }, idempotencyKey: 'once' })
    const script = `echo ran >> ${runs}`
    const [{ jobId }, ...repeats] = await Promise.all([submit(script), submit(script), submit(script)])
    await new Job(home, jobId).ends()
    expect([...repeats, await submit(script)]).toMatchObject([{ jobId }, { jobId }, { jobId }])
    await expect(submit('true')).rejects.toMatchObject({ code: RPC_ERROR.conflict })
    expect(linesOf(runs)).toEqual(['ran'])
  })
})
