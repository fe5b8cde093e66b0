import { expect, test } from 'vitest'
import { hostPathOf } from '../../../node/execution/isolation/visibility.ts'
import { accountFor, planLaunch } from '../../../node/execution/launch-plan.ts'
import { LIMITS } from '../../../protocols/limits.ts'

const MiB = 2 ** 20
const OWNER = { site: 'lab', user: 'owner', isGuest: false }
const GUEST = { site: 'elsewhere', user: 'owner', isGuest: true }
const USER = { site: 'lab', user: 'ada', isGuest: false, account: 'ada' }
const uids = { first: 60_000, last: 60_999 }
const RULES = { kind: 'bubblewrap', uids, maxProcesses: 64, memoryPerCpu: 100, diskPerCpu: 10 }

/** What a batch runner knows, and what a worker knows. */
const CLUSTER = {
  workspace: '/work/a',
  tmpLink: '/tmp/pb-1',
  visible: { system: ['/usr'], paths: ['/opt'], hidden: [{ path: '/opt/site', isFolder: true }] },
}
const WORKER = {
  ...CLUSTER,
  login: { name: 'me', home: '/home/me', searchPath: '/root/bin:/opt/site/bin:/opt/bin:/srv/bin:/usr/bin' },
  gpuDevices: [],
}

function plan({ resources = {}, ...given } = {}, host = WORKER, otherRules = {}) {
  const launch = {
    ...(!given.script && { command: ['true'] }),
    ...{ attempt: 'a', env: {}, inputs: [], gpuDevices: [], origin: OWNER, ...given },
    resources: { cpus: 2, memoryMiB: 0, gpus: 0, diskMiB: 0, nodes: 1, ...resources },
  }
  const rules = { ...RULES, ...otherRules }
  return planLaunch(launch, { ...host, rules, account: accountFor(launch, rules, true) })
}

test.each([
  ['the owner', OWNER, undefined, true, { kind: 'runner' }],
  ['a guest who is called owner', GUEST, 'bubblewrap', true, { kind: 'sandboxed', uids }],
  ['a guest who names an account', { ...GUEST, account: 'ada' }, 'account', true, { kind: 'anonymous', uids }],
  ['a guest of a trusting site', GUEST, 'none', true, { kind: 'runner' }],
  ['a user with an account', USER, 'bubblewrap', true, { kind: 'user', name: 'ada' }],
  ['a user of a trusting site', USER, 'none', true, { kind: 'user', name: 'ada' }],
  ['a user whose account the runner cannot take', USER, 'bubblewrap', false, { kind: 'sandboxed', uids }],
])('the account of %s', (_, origin, kind, hasAccount, account) => {
  expect(accountFor({ origin }, { ...RULES, kind }, hasAccount)).toEqual(account)
})

test("a machine that cannot isolate plans no task but its owner's", () => {
  for (const origin of [GUEST, USER])
    expect(() => plan({ origin }, WORKER, { kind: undefined })).toThrow('cannot isolate')
})

test('a plan is plain data', () => {
  const planned = plan({ origin: GUEST, script: 'echo' })
  expect(JSON.parse(JSON.stringify(planned))).toEqual(planned)
})

test('a worker sets the variables of a login, and a batch job inherits them', () => {
  const common = { HOME: '/work/a/home', TMPDIR: '/tmp/pb-1/tmp', CUDA_VISIBLE_DEVICES: '' }
  expect(plan().env).toStrictEqual({ ...common, PATH: WORKER.login.searchPath, USER: 'me' })
  expect(plan({}, CLUSTER).env).toStrictEqual(common)
})

test("a task with a workdir starts there, with its account's own home", () => {
  expect(plan({ workdir: '/data' })).toMatchObject({ cwd: '/data', env: { HOME: '/home/me' } })
  expect(plan({ workdir: '/data' }, CLUSTER).env).not.toHaveProperty('HOME')
})

test('a job may set every variable but the one that names its GPUs', () => {
  const env = { PATH: '/p', HOME: '/h', USER: 'u', TMPDIR: '/t', CUDA_VISIBLE_DEVICES: '7' }
  const wish = { env, resources: { gpus: 1 }, gpuDevices: ['3'] }
  const onWorker = plan(wish, { ...WORKER, gpuDevices: ['0'] })
  expect([onWorker.env, onWorker.gpus]).toEqual([
    { ...env, CUDA_VISIBLE_DEVICES: '0' },
    { count: 1, devices: ['3'] },
  ])
  const onCluster = plan(wish, CLUSTER)
  expect([Object.keys(onCluster.env).sort(), onCluster.gpus]).toEqual([
    ['HOME', 'PATH', 'TMPDIR', 'USER'],
    { count: 1 },
  ])
  expect(plan({ env }, CLUSTER)).toMatchObject({ env: { CUDA_VISIBLE_DEVICES: '' }, gpus: undefined })
})

test('a task on several machines reaches its $TMPDIR by no link', () => {
  expect(plan({ resources: { nodes: 2 } }, CLUSTER)).toMatchObject({
    tmpLink: undefined,
    env: { TMPDIR: '/work/a/tmp' },
  })
})

test('a sandbox may write only to its workspace, and is the same on a worker and in a batch job', () => {
  const planned = plan({ origin: GUEST, script: 'echo' })
  expect(planned).toMatchObject({
    command: ['/bin/sh', '/peerbatch/script'],
    cwd: '/peerbatch/task',
    env: { HOME: '/peerbatch/home', TMPDIR: '/peerbatch/tmp', USER: 'guest', PATH: '/opt/bin:/usr/bin' },
    workspace: { script: '/work/a/script' },
    tmpLink: undefined,
    sandbox: { network: false, tmp: '/work/a/tmp' },
  })
  const { sandbox } = planned
  expect(sandbox.mounts.filter((mount) => mount.isWritable).map((mount) => mount.source)).toEqual(['/work/a'])
  const paths = ['/peerbatch/task/in', '/opt/tool', '/opt/site/key', '/optional', '/work/a']
  expect(paths.map((path) => hostPathOf(path, sandbox))).toEqual([
    '/work/a/task/in',
    '/opt/tool',
    undefined,
    undefined,
    undefined,
  ])
  expect(plan({ origin: GUEST }, CLUSTER).sandbox).toEqual(sandbox)
  expect(plan({ origin: GUEST }, WORKER, { network: true }).sandbox.network).toBe(true)
})

test("a task under another account has no sandbox, and none of root's folders on its PATH", () => {
  expect(plan({ origin: GUEST }, WORKER, { kind: 'account' })).toMatchObject({
    sandbox: undefined,
    env: { USER: 'guest', PATH: '/opt/site/bin:/opt/bin:/srv/bin:/usr/bin' },
  })
})

test("the site's default limits hold everyone but the owner, and what a task asks for comes first", () => {
  expect(plan().limits).toEqual({ logBytes: LIMITS.logBytes })
  expect(plan({ origin: GUEST, inputs: [{ sizeBytes: 3 }, { sizeBytes: 4 }] }).limits).toEqual({
    cpus: 2,
    memoryBytes: 200 * MiB,
    processes: 64,
    disk: { bytes: 20 * MiB, inputBytes: 7, isDefault: true },
    logBytes: LIMITS.logBytes,
  })
  // Its processes could not be told from the worker's own.
  expect(plan({ origin: GUEST }, WORKER, { kind: 'none' }).limits.processes).toBeUndefined()
  for (const origin of [OWNER, GUEST]) {
    expect(plan({ origin, timeSeconds: 9, resources: { memoryMiB: 5, diskMiB: 6 } }).limits).toMatchObject({
      timeSeconds: 9,
      memoryBytes: 5 * MiB,
      disk: { bytes: 6 * MiB, isDefault: false },
      logBytes: 6 * MiB,
    })
  }
})

test('a script runs under the interpreter that it names, however it was saved', () => {
  expect(plan({ script: '\uFEFF#!/bin/bash -e\r\necho\r\n' })).toMatchObject({
    script: '#!/bin/bash -e\necho\n',
    command: ['/bin/bash', '-e', '/work/a/script'],
    program: '/bin/bash',
  })
  expect(plan({ script: '#!/usr/bin/env -S python3 -u\n' }).envInterpreter).toBe('python3')
})

test("a batch script's own choice of shell is its program, behind what stands in for its scheduler", () => {
  const batchScript = { system: 'gridengine', name: 'job', stdout: 'out', shell: '/bin/csh' }
  const { command, program, envInterpreter } = plan({ script: '#!/usr/bin/env python3\n', batchScript })
  expect([command[0], command.slice(-2)]).toEqual(['/bin/sh', ['/bin/csh', '/work/a/script']])
  expect([program, envInterpreter]).toEqual(['/bin/csh', undefined])
})

test.each([{ command: ['echo', 'a\0b'] }, { env: { A: 'a\0b' } }])('a NUL character fails the task: %j', (launch) => {
  expect(() => plan(launch)).toThrow(
    expect.objectContaining({ exitCode: 126, message: expect.stringContaining('NUL') }),
  )
})
