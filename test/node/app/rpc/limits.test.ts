import fc from 'fast-check'
import { describe, expect, test, vi } from 'vitest'
import { UserLimits } from '../../../../node/app/rpc/user-limits.ts'
import { countValues } from '../../../../node/base/json-limits.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { RPC_ERROR } from '../../../../protocols/rpc-errors.ts'
import { serve } from './served.ts'

const fields = (count: number, value: unknown, prefix = 'v') =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`${prefix}${at}`, value]))
const batch = (count: number) => JSON.stringify(Array(count).fill({ jsonrpc: '2.0', id: 1, method: 'peer.list' }))

describe('the shape of a body', () => {
  test('is measured whatever its strings hold', () => {
    const count = (value) =>
      value === null || typeof value !== 'object'
        ? 1
        : 1 +
          Math.max(
            1,
            Object.values(value).reduce((sum, item) => sum + count(item), 0),
          )
    const text = fc.string({ unit: fc.constantFrom(...'"\\[]{},:é') })
    fc.assert(
      fc.property(fc.array(fc.oneof(text, fc.dictionary(text, text), fc.jsonValue({ maxDepth: 4 }))), (value) => {
        expect(countValues(Buffer.from(JSON.stringify(value)))).toBe(count(value))
      }),
      { seed: 1 },
    )
  })

  test.each([
    ['nest more than 32 deep', '['.repeat(LIMITS.requestDepth + 1)],
    ['more than 1000000 values', `[${'0,'.repeat(LIMITS.requestValues)}`],
    ['more than 50000 fields', `{${'"a":0,'.repeat(LIMITS.fieldsPerObject + 1)}`],
  ])('is refused before it is parsed: %s', async (why, unfinished) => {
    const { post } = await serve()
    expect((await (await post(unfinished)).json()).error).toEqual({
      code: -32600,
      message: expect.stringContaining(why),
    })
  })
})

test('a batch is told of its first faults, and the calls after very many are not checked', async () => {
  const { post } = await serve()
  const call = { jsonrpc: '2.0', id: 1, method: 'job.submit', params: { spec: { env: fields(900, 1, '-') } } }
  const answers = await (await post(JSON.stringify(Array(100).fill(call)))).json()
  expect(answers[0].error).toMatchObject({
    code: RPC_ERROR.invalidParams,
    message: expect.stringContaining('spec.env'),
  })
  expect(answers[99].error).toMatchObject({ code: RPC_ERROR.busy, message: expect.stringContaining('faulty calls') })
})

describe('a spec', () => {
  test.each([
    ['command', LIMITS.commandArguments, (count) => Array(count).fill('a')],
    ['env', LIMITS.variables, (count) => fields(count, '')],
    ['env', LIMITS.nameLength, (length) => ({ ['A'.repeat(length)]: '' })],
    ['requires', LIMITS.labels, (count) => ({ labels: fields(count, '') })],
    ['requires', LIMITS.nameLength, (length) => ({ labels: { a: 'x'.repeat(length) } })],
    ['resources', LIMITS.nameLength, (length) => ({ gpuType: 'x'.repeat(length) })],
    ['sweep', LIMITS.sweepParameters, (count) => fields(count, [1])],
    ['workdir', LIMITS.pathLength, (length) => '/'.repeat(length)],
    ['array', LIMITS.notationLength, (length) => '1'.padEnd(length)],
    ['array', LIMITS.tasksPerJob, (count) => `1-${count}`],
  ])('is taken at its limit for %s (%i), and refused past it', async (field, limit, sized) => {
    const { call } = await serve({ 'job.submit': () => 'taken' })
    const submit = (size) => call('job.submit', { spec: { command: ['true'], [field]: sized(size) } })
    expect((await submit(limit)).result).toBe('taken')
    expect((await submit(limit + 1)).error.message).toMatch(new RegExp(`^spec\\.${field}.*\\b${limit}\\b`))
  })

  test('is refused for what its steps come to together, before they are read', async () => {
    const { call } = await serve()
    const fault = async (spec) => (await call('job.submit', { spec })).error.message
    const unread = { command: 'not a list' }
    expect(await fault({ env: fields(10_000, ''), steps: fields(101, unread) })).toContain('share too many variables')
    const array = '1'.padEnd(LIMITS.notationLength)
    expect(await fault({ steps: fields(2, { ...unread, array }) })).toContain('characters in all')
  })

  test('that is large is checked only up to its first fault', async () => {
    const { call } = await serve()
    const faults = async (spec) => (await call('job.submit', { spec })).error.message.split('\n')
    expect(await faults({ command: Array(3).fill({}) })).toHaveLength(3)
    expect(await faults({ command: Array(3_000).fill({}) })).toEqual([expect.stringMatching(/^spec\.command\[0]/)])
    expect(await faults({ steps: fields(1_000, { env: { '-': '' } }) })).toEqual([
      expect.stringMatching(/^spec\.steps\.v0\.env\.-/),
    ])
  })
})

describe('a user', () => {
  test('may call in a burst, then at the rate, and holds back nobody else', () => {
    const allowances = new UserLimits()
    const granted = (user: string, nowMs: number) => {
      let calls = 0
      try {
        for (; calls < 100_000; calls += 1_000) {
          const share = allowances.shareFor(user)
          share.takeCalls(1_000, nowMs)
          share.giveBack()
        }
      } catch (error) {
        expect(error.code).toBe(RPC_ERROR.busy)
      }
      return calls
    }
    expect([granted('ada', 0), granted('ada', 1_000), granted('bob', 1_000)]).toEqual([20_000, 10_000, 20_000])
    expect(granted('owner', 1_000)).toBe(100_000)
  })

  test('with too many calls in progress is refused until some have ended', async () => {
    const handler = vi.fn(() => new Promise(() => {}))
    const { post, call } = await serve({ 'peer.list': handler, 'site.status': () => 'up' })
    const leaving = new AbortController()
    for (let sent = 0; sent < LIMITS.openCalls; sent += 1_000)
      post(batch(1_000), { signal: leaving.signal }).catch(() => {})
    await expect.poll(() => handler.mock.calls.length).toBe(LIMITS.openCalls)
    const response = await post(batch(1))
    expect([response.status, (await response.json()).error.code]).toEqual([429, RPC_ERROR.busy])
    leaving.abort()
    await expect.poll(() => call('site.status')).toMatchObject({ result: 'up' })
  })

  test('can have only so many bytes of requests in progress', () => {
    const allowances = new UserLimits()
    const [first, second] = [allowances.shareFor('ada'), allowances.shareFor('ada')]
    first.takeBytes(LIMITS.openRequestBytes)
    expect(() => second.takeBytes(1)).toThrow('of requests in progress')
    first.giveBack()
    expect(() => second.takeBytes(LIMITS.openRequestBytes)).not.toThrow()
  })
})
