import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import { describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { ActionError, InputError } from '../../../../node/base/errors.ts'
import { StorageFullError } from '../../../../node/files/storage-errors.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { METHODS } from '../../../../protocols/rpc.ts'
import { RPC_ERROR, RpcError } from '../../../../protocols/rpc-errors.ts'
import { serve } from './served.ts'

const echo = { 'job.get': (params: unknown) => params }
const get = (jobId: string, id?: unknown) => ({ jsonrpc: '2.0', method: 'job.get', params: { jobId }, id })
const result = (jobId: string, id: unknown) => ({ jsonrpc: '2.0', result: { jobId }, id })
const error = (code: number, id: unknown = null) => ({
  jsonrpc: '2.0',
  error: { code, message: expect.any(String) },
  id,
})
const invalid = error(-32600)

describe("the standard's examples", () => {
  test.each([
    ['named parameters', get('a', 3), result('a', 3)],
    ['a string id', get('a', 'x'), result('a', 'x')],
    ['an id of 0', get('a', 0), result('a', 0)],
    ['a null id', get('a', null), result('a', null)],
    ['an object as id', get('a', {}), invalid],
    ['an unknown method', { jsonrpc: '2.0', method: 'foobar', id: '1' }, error(-32601, '1')],
    ['an inherited name', { jsonrpc: '2.0', method: 'constructor', id: 1 }, error(-32601, 1)],
    ['another version', { ...get('a', 1), jsonrpc: '1.0' }, error(-32600, 1)],
    ['null parameters', { ...get('a', 1), params: null }, error(-32600, 1)],
    ['invalid JSON', '{"jsonrpc": "2.0", "method": "foobar, "params": "bar", "baz]', error(-32700)],
    ['no body', '', error(-32700)],
    ['an invalid request', { jsonrpc: '2.0', method: 1, params: 'bar' }, invalid],
    ['a batch of invalid JSON', '[{"jsonrpc": "2.0", "method": "sum", "id": "1"},{"jsonrpc"]', error(-32700)],
    ['an empty batch', [], invalid],
    ['an invalid batch of one', [1], [invalid]],
    ['an invalid batch', [1, 2, 3], [invalid, invalid, invalid]],
    ['too long a batch', Array(LIMITS.callsPerBatch + 1).fill(get('a', 1)), invalid],
    [
      'a mixed batch',
      [get('a', '1'), get('b'), { foo: 'boo' }, { jsonrpc: '2.0', method: 'foo.get', id: '5' }, get('c', '9')],
      [result('a', '1'), invalid, error(-32601, '5'), result('c', '9')],
    ],
  ])('%s', async (_, sent, expected) => {
    const { post } = await serve(echo)
    const response = await post(typeof sent === 'string' ? sent : JSON.stringify(sent))
    expect(response.status).toBe(200)
    expect(response.headers.get('content-type')).toMatch('application/json')
    expect(await response.json()).toEqual(expected)
  })

  test('notifications run, and get no answer even when they fail', async () => {
    const handler = vi.fn()
    const { post } = await serve({ 'job.get': handler })
    for (const sent of [get('a'), { jsonrpc: '2.0', method: 'foobar' }, [get('b'), get('NOT AN ID')]]) {
      const response = await post(JSON.stringify(sent))
      expect([response.status, await response.text()]).toEqual([204, ''])
    }
    expect(handler.mock.calls.map(([params]) => params.jobId)).toEqual(['a', 'b'])
  })
})

describe('parameters', () => {
  test('reach the handler checked, with defaults and the caller', async () => {
    const { call } = await serve({ 'job.list': (params: object, { caller }) => ({ params, caller }) })
    const expected = { params: { limit: 1000 }, caller: { user: 'ada' } }
    expect((await call('job.list')).result).toEqual(expected)
    expect((await call('job.list', [])).result).toEqual(expected)
  })

  test('that are wrong are named, with the fix', async () => {
    const { call } = await serve()
    expect((await call('job.get', ['a'])).error).toEqual({
      code: -32602,
      message: 'parameters go by name: send "params": {"jobId": ...}',
    })
    expect((await call('job.submit', { spec: { command: ['true'], resources: { time: '90' } } })).error).toEqual({
      code: -32602,
      message: expect.stringMatching(/spec\.resources\.time.*give a unit/),
    })
  })

  test('of any shape never cause an internal error', async () => {
    const methods = Object.keys(METHODS)
    const { call, lines } = await serve(Object.fromEntries(methods.map((method) => [method, () => ({})])))
    const params = fc.dictionary(fc.constantFrom('spec', 'jobId', 'limit', 'resources', '__proto__'), fc.jsonValue())
    await fc.assert(
      fc.asyncProperty(fc.constantFrom(...methods), params, async (method, params) => {
        expect([undefined, -32602]).toContain((await call(method, params)).error?.code)
      }),
      { seed: 1 },
    )
    expect(lines).toEqual([])
  })
})

describe("a handler's error", () => {
  test.each([
    [new RpcError(RPC_ERROR.notFound, 'why', { at: 1 }), { code: RPC_ERROR.notFound, data: { at: 1 } }],
    [new StorageFullError('why'), { code: RPC_ERROR.storageFull }],
    [new ActionError('why'), { code: RPC_ERROR.conflict }],
    [new InputError('why'), { code: RPC_ERROR.invalidParams }],
  ])('%s is passed on', async (thrown, expected) => {
    const { call, lines } = await serve({ 'peer.list': () => Promise.reject(thrown) })
    expect((await call('peer.list')).error).toEqual({ ...expected, message: 'why' })
    expect(lines).toEqual([])
  })

  test('that is unexpected is logged, not told, and spares the rest of its batch', async () => {
    const { post, lines } = await serve({ ...echo, 'peer.list': () => JSON.parse('secret') })
    const response = await post(JSON.stringify([{ jsonrpc: '2.0', method: 'peer.list', id: 1 }, get('a', 2)]))
    const answers = await response.json()
    expect(answers).toEqual([error(-32603, 1), result('a', 2)])
    expect(JSON.stringify(answers)).not.toContain('secret')
    expect(lines).toMatchObject([{ call: 'peer.list', err: { type: 'SyntaxError' } }])
  })
})

test('rpc.discover describes every method, in schemas that accept a real call', async () => {
  const { call } = await serve()
  const { result: document } = await call('rpc.discover')
  expect(document).toMatchObject({ openrpc: '1.3.2', info: { title: 'peerbatch', version: expect.any(String) } })
  expect(document.methods.map((method) => method.name)).toEqual(Object.keys(METHODS))
  expect(JSON.stringify(document)).not.toContain('$ref')

  const submit = document.methods.find((method) => method.name === 'job.submit')
  expect(submit).toMatchObject({
    paramStructure: 'by-name',
    params: [
      { name: 'spec', required: true },
      ...['idempotencyKey', 'secrets', 'reuse'].map((name) => ({ name, required: false })),
    ],
    result: { schema: { properties: { jobId: { type: 'string' } } } },
  })
  const spec = z.fromJSONSchema(submit.params[0].schema)
  expect(spec.safeParse({ command: ['sleep', 1], resources: { memory: '2G' } }).success).toBe(true)
  expect(spec.safeParse({ command: 'sleep 1' }).success).toBe(false)
})

test('the manual lists every error code', () => {
  const manual = readFileSync(new URL('../../../../docs/reference/json-rpc.md', import.meta.url), 'utf8')
  for (const code of Object.values(RPC_ERROR)) expect(manual).toContain(`\n- ${code}: `)
})
