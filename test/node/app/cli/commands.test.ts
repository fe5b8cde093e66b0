import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest'
import { createProgram } from '../../../../node/app/cli/program.ts'
import { VERSION } from '../../../../node/base/version.ts'
import { RPC_ERROR, RpcError } from '../../../../protocols/rpc-errors.ts'
import { scratch } from '../../documents/scratch.ts'
import { scriptedNode, sha256Of } from '../client/scripted-node.ts'
import { peerbatch } from './in-process.ts'

const AT = '2025-01-01T00:00:00.000Z'
const accepted = () => ({ jobId: 'j1', taskCount: 1, defaults: ['1 CPU'], remarks: [] })

function job(state, more = {}) {
  const counts = { pending: 0, queued: 0, running: 0, succeeded: 0, failed: 0, cancelled: 0, [state]: 1 }
  const times = { submittedAt: AT, endedAt: null }
  const terms = { costUsd: 0, budgetUsd: 0, deadlineAt: null, warning: null }
  return { jobId: 'j1', name: 'a', state, reason: null, taskCount: 1, counts, sites: [], ...terms, ...times, ...more }
}

function task(index, more = {}) {
  const unset = { step: null, site: null, exitCode: null, reason: null, startedAt: null, endedAt: null }
  return { index, parameters: {}, state: 'failed', attempts: 1, ...unset, ...more }
}

function logPage(content, offset, more) {
  const bytes = Buffer.from(content, 'latin1')
  const nextOffset = Math.min(offset + 2, bytes.length)
  return { text: bytes.toString('base64', offset, nextOffset), nextOffset, more: nextOffset < bytes.length, ...more }
}

afterEach(() => vi.unstubAllEnvs())

test('flags beat the environment, before or after the command', async () => {
  const node = await scriptedNode({ 'peer.list': () => ({ peers: [] }) })
  const dir = scratch({ token: 'secret', 'node.json': JSON.stringify({ url: node.url }) })
  const statusOf = async (...args) => (await peerbatch(dir, ...args)).status
  vi.stubEnv('PEERBATCH_URL', node.url)
  vi.stubEnv('PEERBATCH_TOKEN', 'wrong')
  expect(await statusOf('peers')).toBe(3)
  expect(await statusOf('--dir', dir, 'peers')).toBe(0)
  expect(await statusOf('--token', 'wrong', 'peers', '--token', 'secret')).toBe(0)
  await node.stop()
  expect(await statusOf('wait', 'j1', '--dir', dir)).toBe(3)
})

test('a flag that would not reach testnet is refused', async () => {
  const result = await peerbatch(scratch(), '--dir', 'other', 'testnet', 'down')
  expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining('move --dir') })
})

test('every command has an example', async () => {
  const own = createProgram([]).commands.filter((command) => !['testnet', 'simulate', 'bench'].includes(command.name()))
  const names = (command) => [
    command.name(),
    ...command.commands.flatMap(names).map((name) => `${command.name()} ${name}`),
  ]
  for (const name of own.flatMap(names)) {
    expect((await peerbatch('.', ...name.split(' '), '--help')).stdout).toContain(`\n  peerbatch ${name} `)
  }
})

test('wait repeats a warning only when it says something new, and ends with the cost and the deadline', async () => {
  const terms = { costUsd: 1.2, budgetUsd: 5, deadlineAt: AT }
  const answers = [
    ...['late by 3m', 'late by 2m50s', 'it has passed'].map((warning) => job('running', { ...terms, warning })),
    job('succeeded', { ...terms, endedAt: '2025-01-01T00:02:00.000Z' }),
  ]
  const node = await scriptedNode({ 'job.get': () => answers[0], 'job.wait': () => answers.shift() })
  const { stdout, stderr } = await peerbatch('.', 'wait', 'j1', ...node.flags)
  expect(stderr.match(/^warning.*/gm)).toEqual(['warning: late by 3m', 'warning: it has passed'])
  expect(stdout).toContain('cost $1.20 of $5.00; deadline missed by 2m')
})

describe('submit', () => {
  test('uploads only what is missing, and tells why a job stays pending', async () => {
    const node = await scriptedNode({ 'job.submit': accepted, 'job.get': () => job('pending', { reason: 'no GPU' }) })
    await node.store('known')
    const dir = scratch({ 'd/a': 'known', 'd/b': 'new', 'd/c': 'new' })
    mkdirSync(join(dir, 'd/empty'))
    const result = await peerbatch(dir, 'submit', ...node.flags, '--inputs', 'd', '--', 'true')
    expect(result).toMatchObject({ status: 0, stdout: 'j1\n', stderr: expect.stringMatching(/1 CPU.*no GPU/s) })
    expect(node.uploaded).toEqual([sha256Of('new')])
  })

  test('finds the files of a spec that names them by hash', async () => {
    const node = await scriptedNode({ 'job.submit': accepted, 'job.get': () => job('queued') })
    const spec = (content) => JSON.stringify({ command: ['a'], inputs: [{ path: 'x', sha256: sha256Of(content) }] })
    const dir = scratch({ x: 'here', 'good.json': spec('here'), 'bad.json': spec('gone') })
    expect((await peerbatch(dir, 'submit', ...node.flags, 'bad.json')).status).toBe(2)
    expect((await peerbatch(dir, 'submit', ...node.flags, 'good.json')).status).toBe(0)
    expect(node.uploaded).toEqual([sha256Of('here')])
  })

  test('with --wait rides out restarts under one key, and fetches the outputs', async () => {
    const keys = []
    let waits = 0
    const node = await scriptedNode({
      'job.submit': async ({ idempotencyKey }) => {
        if (keys.push(idempotencyKey) === 1) await node.restart()
        return accepted()
      },
      'job.wait': async () => {
        if (++waits === 2) await node.restart()
        return job(waits < 3 ? 'running' : 'succeeded')
      },
      'job.outputs': async () => {
        const files = [{ path: 'out/a', ...(await node.store('42')) }]
        return { tasks: [{ step: null, index: 0, state: 'succeeded', folder: '', files }], nextCursor: null }
      },
    })
    const dir = scratch()
    const result = await peerbatch(dir, 'submit', ...node.flags, '--wait', '--json', '--', 'true')
    expect(result.status, result.stderr).toBe(0)
    expect(JSON.parse(result.stdout)).toMatchObject({ jobId: 'j1', state: 'succeeded' })
    expect(keys).toEqual([expect.any(String), keys[0]])
    expect(readFileSync(join(dir, 'j1/out/a'), 'utf8')).toBe('42')
  })

  test('with --wait ends a failure with its cause, and makes no empty folder', async () => {
    const node = await scriptedNode({
      'job.submit': accepted,
      'job.wait': () => job('failed', { reason: 'exit code 3' }),
      'job.tasks': () => ({ tasks: [task(7)], nextCursor: null }),
      'task.logs': ({ offset }) => logPage('oops\n', offset, { attempt: 1, ended: true }),
      'job.outputs': () => ({ tasks: [], nextCursor: null }),
    })
    const dir = scratch()
    const result = await peerbatch(dir, 'submit', ...node.flags, '--wait', '--', 'false')
    expect(result).toMatchObject({ status: 1, stdout: 'j1\n' })
    expect(result.stderr).toMatch(/exit code 3.*oops.*peerbatch logs j1 --task 7 --stderr/s)
    expect(readdirSync(dir)).toEqual([])
  })
})

test('wait gives up at its timeout', async () => {
  const node = await scriptedNode({ 'job.get': () => job('queued'), 'job.wait': () => job('queued') })
  const result = await peerbatch('.', 'wait', 'j1', '--timeout', '0s', ...node.flags)
  expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining('still queued') })
})

test('lists gather every page, and tables hold no control characters', async () => {
  const node = await scriptedNode({
    'job.tasks': ({ cursor }) =>
      cursor ? { tasks: [task(1, { reason: '\x1b[2J\nx' })], nextCursor: null } : { tasks: [task(0)], nextCursor: 'c' },
    'job.list': () => ({ jobs: [], nextCursor: null }),
  })
  const run = async (...args) => (await peerbatch('.', ...args, ...node.flags)).stdout
  expect(JSON.parse(await run('tasks', 'j1', '--json'))).toMatchObject({ tasks: [{ index: 0 }, { index: 1 }] })
  expect(JSON.parse(await run('jobs', '--json'))).toEqual({ jobs: [], nextCursor: null })
  expect(await run('tasks', 'j1')).toMatch(/^TASK.*\n0 .*\n1 .*\\u001b\[2J\\nx\n$/)
})

test('cancel carries on past an unknown job', async () => {
  const node = await scriptedNode({
    'job.cancel': ({ jobId }) =>
      jobId === 'j1' ? job('cancelled') : Promise.reject(new RpcError(RPC_ERROR.notFound, 'no')),
    'job.delete': () => Promise.reject(new RpcError(RPC_ERROR.conflict, 'it runs')),
  })
  expect(await peerbatch('.', 'cancel', 'j0', 'j1', ...node.flags)).toMatchObject({
    status: 2,
    stdout: 'job j1 is cancelled\n',
  })
  expect((await peerbatch('.', 'delete', 'j1', ...node.flags)).status).toBe(1)
})

test('logs --follow waits for the start, and prints each attempt whole and exactly', async () => {
  const logs = ['', 'a\xff\0b\x1b', 'second']
  let asked = 0
  const node = await scriptedNode({
    'job.get': () => job('running', { taskCount: 2 }),
    'task.logs': ({ offset, attempt = Math.min(asked++, 2) }) =>
      logPage(logs[attempt], offset, { attempt, ended: asked > 2 }),
  })
  const { bytes, stderr } = await peerbatch('.', 'logs', 'j1', '--follow', ...node.flags)
  expect(bytes.toString('latin1')).toBe(logs.join(''))
  expect(stderr).toMatch(/first of 2 tasks.*waiting.*attempt 2/s)
  const { stdout } = await peerbatch('.', 'logs', 'j1', '--json', ...node.flags)
  expect(JSON.parse(stdout)).toEqual({ text: 'second', attempt: 2, nextOffset: 6, more: false, ended: true })
})

describe('fetch', () => {
  async function fetchFrom(paths, dir, ...flags) {
    const node = await scriptedNode({
      'job.get': () => job('running', { taskCount: 3 }),
      'job.outputs': async ({ cursor }) => {
        const index = Number(cursor ?? 0)
        const files = [{ path: paths[index], executable: index === 1, ...(await node.store(`of ${index}`)) }]
        return {
          tasks: [{ step: null, index, state: 'succeeded', folder: `${index}`, files }],
          nextCursor: index === 0 ? '1' : null,
        }
      },
    })
    return peerbatch(dir, 'fetch', 'j1', '--to', 'out', ...flags, ...node.flags)
  }

  test('gives each task a folder, keeps run bits, and says what is still to come', async () => {
    const dir = scratch({ 'out/0/a': 'stale' })
    const result = await fetchFrom(['a', 'a'], dir)
    expect(result).toMatchObject({ status: 0, stderr: expect.stringContaining('has not ended') })
    expect(result.stderr).toMatch(/moved to out\/.replaced-.*: 0\/a\n/)
    expect(readFileSync(join(dir, 'out/0/a'), 'utf8')).toBe('of 0')
    expect(['0', '1'].map((index) => statSync(join(dir, 'out', index, 'a')).mode & 0o100)).toEqual([0, 0o100])
  })

  test('--merge refuses collisions before it writes', async () => {
    const dir = scratch()
    for (const first of ['a', 'a/b']) {
      const result = await fetchFrom([first, 'a'], dir, '--merge')
      expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining('both made a,') })
    }
    expect(existsSync(join(dir, 'out'))).toBe(false)
    await fetchFrom(['a', 'b'], dir, '--merge')
    expect(readdirSync(join(dir, 'out'))).toEqual(['a', 'b'])
  })

  test.each([
    ['link/x', 0],
    ['link', 0],
    ['../elsewhere/x', 1],
  ])('never writes outside its folder by %s', async (path, status) => {
    const dir = scratch({ 'out/keep': '', 'elsewhere/keep': '' })
    symlinkSync('../elsewhere', join(dir, 'out/link'))
    expect((await fetchFrom([path, 'b'], dir, '--merge')).status).toBe(status)
    expect(readdirSync(join(dir, 'elsewhere'))).toEqual(['keep'])
  })
})

describe('the executable', () => {
  const bin = resolve('bin/peerbatch.js')
  const run = (...args) => spawnSync(process.execPath, [bin, ...args], { encoding: 'utf8' })

  function start(...args) {
    const child = spawn(process.execPath, [bin, ...args])
    onTestFinished(() => void child.kill('SIGKILL'))
    const running = { child, stderr: '', closed: once(child, 'close') }
    child.stderr.on('data', (data) => {
      running.stderr += data
    })
    return running
  }

  test('answers mistakes with exit status 2 and no stack', () => {
    expect(run('--version')).toMatchObject({ status: 0, stdout: `${VERSION}\n` })
    expect(run('stauts')).toMatchObject({ status: 2, stderr: expect.stringContaining('Did you mean status?') })
    expect(run('submit', 'absent')).toMatchObject({
      status: 2,
      stderr: 'error: absent: no such file: check the path\n',
    })
  })

  test('leaves the job running on Ctrl-C', async () => {
    const node = await scriptedNode({ 'job.get': () => job('running'), 'job.wait': () => job('running') })
    const waiting = start('wait', 'j1', ...node.flags)
    await expect.poll(() => waiting.stderr).toContain('0/1 ended')
    waiting.child.kill('SIGINT')
    expect(await waiting.closed).toEqual([130, null])
    expect(waiting.stderr).toContain('job j1 carries on')
  })

  test('ends quietly when its reader does', async () => {
    const node = await scriptedNode({ 'job.tasks': () => ({ tasks: [task(0)], nextCursor: 'for ever' }) })
    const listing = start('tasks', 'j1', ...node.flags)
    listing.child.stdout.once('data', () => listing.child.stdout.destroy())
    expect(await listing.closed).toEqual([0, null])
    expect(listing.stderr).toBe('')
  })
})
