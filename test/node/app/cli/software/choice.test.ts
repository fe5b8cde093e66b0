/** Which software a job gets, how it is activated, and what is refused. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { desk } from './desk.ts'

const WORKFLOW = `put job.yaml 'steps:
  plain: { command: [a] }
  away: { command: [a], placement: { sites: any } }
  own: { command: [a], software: [tools] }
  bare: { command: [a], software: none }
  here: { command: [a], workdir: . }
  wide: { command: [a], resources: { nodes: 2 } }'`

const namesOf = ({ software = undefined }) => software?.map(({ path }) => path.split('/').at(-1))

test('the active environment travels, unless it is base, the job runs in place, or it says otherwise', async () => {
  const { submit, activate } = await desk('conda envs/ml; put tools/run')
  activate('CONDA_PREFIX', 'envs/ml')
  const job = await submit('-- a')
  expect(job.stderr).toMatch(/^the conda environment \S+\/ml travels with the job: \d+ files, \d+ B/)
  expect(namesOf(job)).toEqual(['ml'])
  expect(namesOf(await submit('--software tools -- a'))).toEqual(['tools'])
  expect(namesOf(await submit('--software none -- a'))).toBeUndefined()
  expect(namesOf(await submit('--chdir . -- a'))).toBeUndefined()
  vi.stubEnv('CONDA_DEFAULT_ENV', 'base')
  expect(namesOf(await submit('-- a'))).toBeUndefined()
})

test('steps inherit it, or override it', async () => {
  const { submit, activate } = await desk(`conda ml; put tools/run; ${WORKFLOW}`)
  activate('CONDA_PREFIX', 'ml')
  const job = await submit('job.yaml')
  const seen = Object.values<object>(job.steps).map((step) => `${namesOf({ ...job, ...step })}`)
  expect(seen).toEqual(['ml', 'ml', 'tools', '', '', ''])
})

test.each([{ mountsSoftware: false }, {}])('a home that cannot mount it keeps the job: %o', async (status) => {
  const { dir, node, submit, activate } = await desk('conda ml', status)
  activate('CONDA_PREFIX', 'ml')
  const job = await submit('-- a')
  expect(job.placement).toEqual({ sites: ['lab'], cloud: 'never' })
  expect(job.env).toMatchObject({ CONDA_PREFIX: `${dir}/ml`, PATH: expect.stringMatching(`^${dir}/ml/bin:/`) })
  expect(job.stderr).toContain('lab cannot mount software, so the job stays there')
  expect([job.software, node.uploaded]).toEqual([undefined, []])
})

test('there, only a step that names other sites takes it along', async () => {
  const { submit, activate } = await desk(`conda ml; put tools/run; ${WORKFLOW}`, { mountsSoftware: false })
  activate('CONDA_PREFIX', 'ml')
  const { steps, ...job } = await submit('job.yaml')
  expect(steps.plain).toMatchObject({ software: [], placement: { sites: ['lab'] } })
  expect(namesOf({ ...job, ...steps.away })).toEqual(['ml'])
})

test("activation takes conda's scripts and settings, and nothing of the shell", async () => {
  const { dir, submit } = await desk(`conda envs/ml; put tools/run
    put envs/ml/etc/conda/env_vars.d/a.json '{"A": "package", "B": "package"}'
    put envs/ml/conda-meta/state '{"env_vars": {"B": "user", "GONE": "***unset***"}}'
    put envs/ml/etc/conda/activate.d/a.sh 'echo hello; export DATA="$CONDA_PREFIX/$B:$API_KEY" PATH=$CONDA_PREFIX/sbin:$PATH
      export LD_LIBRARY_PATH=$CONDA_PREFIX/lib:$LD_LIBRARY_PATH'`)
  vi.stubEnv('API_KEY', 'secret')
  const [ml, tools] = (await submit('--software envs/ml --software tools -- a')).software
  const prefix = `${dir}/envs/ml`
  expect(ml.variables).toEqual({
    CONDA_PREFIX: prefix,
    CONDA_DEFAULT_ENV: 'ml',
    A: 'package',
    B: 'user',
    DATA: `${prefix}/user:`,
  })
  expect(ml.searchPaths).toEqual({ PATH: [`${prefix}/sbin`, `${prefix}/bin`], LD_LIBRARY_PATH: [`${prefix}/lib`] })
  expect(tools.searchPaths).toEqual({ PATH: [`${dir}/tools`] })
})

test("a dry run's spec can be submitted, for as long as its software is unchanged", async () => {
  const { dir, sh, run, submit, filesOf } = await desk('put tools/run one; put other/run one')
  for (const name of ['tools', 'other']) {
    writeFileSync(join(dir, `${name}.yaml`), (await run(`--dry-run --software ${name} -- run`)).stdout)
  }
  expect(await filesOf(await submit('tools.yaml'))).toEqual({ 'tools/run': 'one' })
  sh('rm other/run')
  expect(await run('other.yaml')).toMatchObject({ status: 2, stderr: expect.stringContaining('cannot be taken again') })
})

test('an unchanged environment is not sent again, and every kind of change is seen', async () => {
  const { node, sh, submit, filesOf } = await desk(
    'put t/a 1; put t/b/c; put v1 1; put v2 2; ln -s v1 v; ln -s ../v t/v',
  )
  // Files that have just been written are not trusted to keep their times.
  const realNow = Date.now
  const now = vi.spyOn(Date, 'now').mockImplementation(() => realNow() + 60_000)
  onTestFinished(() => now.mockRestore())
  await submit('--software t -- a')
  const uploads = node.uploaded.length
  await submit('--software t -- a')
  expect(node.uploaded).toHaveLength(uploads)
  for (const [change, expected] of [
    ['cp -p t/a was; echo 2 > t/a; touch -r was t/a', { 't/a': '2' }],
    ['put t/b/d new', { 't/b/d': 'new' }],
    ['ln -sf v2 v', { 't/v': '2' }],
  ] as const) {
    sh(change)
    expect(await filesOf(await submit('--software t -- a'))).toMatchObject(expected)
  }
})

test("an environment.yml is built by the user's conda, once for each content, and a failure leaves nothing", async () => {
  const { dir, sh, run, submit, filesOf } =
    await desk(`put environment.yml one; put broken.yml broken; put empty.yml empty
    put conda '#!/bin/sh
      echo "$1 $2" >> ${'$'}0.calls; mkdir -p $4/conda-meta; cp $6 $4/from
      grep -q empty $6 || mkdir $4/conda-meta/package.json; ! grep -q broken $6'; chmod +x conda`)
  vi.stubEnv('CONDA_EXE', join(dir, 'conda'))
  expect(await run('--software broken.yml -- a')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('could not build'),
  })
  expect(await run('--software empty.yml -- a')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('installs no package'),
  })
  expect(readdirSync(join(dir, 'cache/peerbatch/environments'))).toEqual([])
  const built = async () => Object.values(await filesOf(await submit('--software environment.yml -- a')))
  expect([await built(), await built()]).toEqual([['one'], ['one']])
  sh('put environment.yml two')
  expect(await built()).toEqual(['two'])
  expect(readFileSync(join(dir, 'conda.calls'), 'utf8')).toBe('env create\n'.repeat(4))
})

test.each([
  ['missing', '', /there is no \S+missing: give the path of an environment/],
  ['none', '', /none cannot stand beside/],
  ['good/run', '', /is a file: name a folder/],
  ['a:b', 'put a:b/run', /cannot be put on PATH/],
  ['/proc/sys', '', /software cannot appear at \/proc\/sys/],
  ['bad', 'put bad/lab/site.key; put bad/lab/site.yaml', /bad\/lab is a site's folder/],
  ['bad', 'venv bad gone', /the Python that \S+ was made with, in \S+, is gone/],
  ['bad', 'conda bad; put bad/etc/conda/activate.d/a.sh "exit 1"', /activate.d did not finish/],
  ['bad', 'mkdir bad; truncate -s 101G bad/data', /holds more than 100 GiB/],
])('bad software is refused before anything is sent: %s %s', async (name, script, message) => {
  const { run, node } = await desk(`put good/run; ${script}`)
  const { status, stderr } = await run(`--software good --software ${name} -- a`)
  expect([status, stderr, node.uploaded]).toEqual([2, expect.stringMatching(message), []])
  expect(stderr).toMatch(/^--software: /)
})

test("a command finds an environment's program by a relative path, unless that is an input", async () => {
  const { dir, submit } = await desk('conda env; put bin/run')
  expect((await submit('--software env -- ./env/bin/python a')).command).toEqual([`${dir}/env/bin/python`, 'a'])
  expect((await submit('--inputs env -- env/bin/python a')).command).toEqual(['env/bin/python', 'a'])
  expect((await submit('--software env -- bin/run')).command).toEqual(['bin/run'])
})
