import { expect, test } from 'vitest'
import { withoutFiles } from '../../protocols/outcome.ts'

const blob = { sha256: '0'.repeat(64), sizeBytes: 1 }
const kept = { ranMs: 5, stderr: { content: { base64: 'b29wcw==' } } }
const files = { outputs: [{ path: 'out', ...blob }], foldersAndLinks: [{ path: 'd/' }], stdout: { content: blob } }

test('a success whose files are lost becomes a fault, and keeps its run time and inline logs', () => {
  const outcome = withoutFiles({ result: 'succeeded', exitCode: 0, ...kept, ...files }, 'lost')
  expect(outcome).toEqual({ result: 'fault', reason: 'lost', ...kept })
})

test.each([
  { result: 'failed', reason: 'exit code 3', exitCode: 3 },
  { result: 'fault', reason: 'the disk is full' },
  { result: 'cancelled' },
])('an outcome that is $result keeps its first cause when its files are lost', (cause) => {
  expect(withoutFiles({ ...cause, ...kept, ...files }, 'lost')).toEqual({ ...cause, ...kept })
})
