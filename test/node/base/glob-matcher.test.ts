import { expect, test } from 'vitest'
import { globMatcher } from '../../../node/base/glob-matcher.ts'

test('a pattern with many wildcards matches as any other, and is given up where that would take years', () => {
  const matches = globMatcher([`${'*a'.repeat(12)}*b`], {})
  expect([matches(`${'a'.repeat(12)}b`), matches('ab')]).toEqual([true, false])
  expect(() => matches('a'.repeat(200))).toThrow('use fewer wildcards')
})
