/** How addresses are read, named in a task's folder, and held against data.urls. No server is asked. */
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { expandAddresses } from '../../../node/remote-data/address-inputs.ts'
import { isAllowed } from '../../../node/remote-data/allowed-urls.ts'
import { parseUrlPrefix } from '../../../protocols/addresses.ts'
import { JobSpec } from '../../../protocols/job-spec.ts'
import { JobInputs } from '../../../src/model/jobs/inputs.ts'

const expand = (address: string, values = ['a b']) =>
  expandAddresses([{ address, place: '--inputs' }], JobSpec.parse({ command: ['true'], sweep: { x: values } }))

test.each([
  ['https://h.example/d/my%20data.csv?sig=1', 'https://h.example/d/my%20data.csv?sig=1', 'my data.csv'],
  ['https://h.example/d/{x}.csv', 'https://h.example/d/a%20b.csv', 'a b.csv'],
  ['https://h.example/d/{x}/reads.fq', 'https://h.example/d/a%20b/reads.fq', 'a b/reads.fq'],
  ['https://h.example/get?id={x}', 'https://h.example/get?id=a%20b', 'a b/get'],
  ['https://h.example/get?id={x}#in/{x}.fa', 'https://h.example/get?id=a%20b', 'in/a b.fa'],
  ['s3://bucket/d/{x}/', 's3://bucket/d/a b/', 'a b'],
  ['s3://bucket/100%25?', 's3://bucket/100%25?', '100%25?'],
  ['s3://bucket/no#1#', 's3://bucket/no#1', 'no#1'],
  ['s3://bucket', 's3://bucket', 'bucket'],
])('%s is read at %s, and becomes %s', (typed, address, path) => {
  expect(expand(typed)).toMatchObject([{ address, path }])
})

test.each([
  ['http://h.example/a?hush', /plain HTTP is for loopback/],
  ['ftp://h.example/a', /use https:\/\/ or s3:\/\//],
  ['https://me:hush@h.example/a', /login/],
  ['https://h.example/?hush', /has no name/],
  ['https://h.example/a#../b', /has no name/],
  ['https://h.example/{y}?hush', /\{y\} .* is no parameter/],
  ['https://h.example/{x}#same', /put \{x\} after the #/],
  ['https://h.example/a?…', /without its query/],
  ['https://', /not a valid address/],
  ['s3:///key', /names no bucket/],
  ['s3://bucket/a/../b', /does not resolve/],
])('%s is refused', (typed, cause) => {
  expect(() => expand(typed)).toThrow(cause)
  expect(() => expand(typed)).toThrow(/^--inputs: (?!.*hush)/)
})

test('each task gets the file of its own value, which the server is sent as it is', () => {
  const value = fc.string({ unit: fc.constantFrom(...'a1 %#?&+={}é\\'), minLength: 1 })
  const property = fc.property(fc.uniqueArray(value, { minLength: 1 }), (values) => {
    const found = expand('https://h.example/{x}.txt', values)
    const inputs = new JobInputs(found.map(({ address, ...entry }) => ({ ...entry, sha256: address, sizeBytes: 1 })))
    for (const x of values) {
      const asked = inputs.ownOf(0, { x }).map(({ sha256 }) => decodeURIComponent(new URL(sha256).pathname))
      expect(asked).toEqual([`/${x}.txt`])
    }
  })
  fc.assert(property, { seed: 1 })
})

const PREFIXES = ['HTTPS://H.example:443/open', 'https://all.example', 's3://lab/open/'].map(parseUrlPrefix)
test.each([
  ['https://h.example/open/a?b', true],
  ['https://h.example/%6fpen/x/../a', true],
  ['https://all.example/a%2Fb', true],
  ['https://s3.eu-west-1.amazonaws.com/lab/open/a', true],
  ['https://lab.s3.amazonaws.com/open/a', true],
  ['https://h.example/opened', false],
  ['https://h.example/open/../a', false],
  ['https://h.example/open/%2e%2e/a', false],
  ['https://h.example/open/..%2Fa', false],
  ['https://h.example/open/..;/a', false],
  ['https://h.example/open/%252e%252e/a', false],
  ['https://h.example:8443/open/a', false],
  ['http://h.example/open/a', false],
  ['https://all.example.other.example/', false],
  ['https://all.example@other.example/', false],
  ['https://other.s3.amazonaws.com/lab/open/a', false],
  ['https://s3.example/lab/open/a', false],
])('%s is allowed: %s', (address, expected) => {
  expect(isAllowed(PREFIXES, new URL(address))).toBe(expected)
  expect(isAllowed([], new URL(address))).toBe(false)
})
