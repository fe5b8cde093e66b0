import fc from 'fast-check'
import { expect, test } from 'vitest'
import { stringify } from 'yaml'
import { InputError } from '../../../node/base/errors.ts'
import { readJobFile } from '../../../node/documents/job-file.ts'
import { readDocument, YamlDocument } from '../../../node/documents/yaml-document.ts'
import { JobSpec } from '../../../protocols/job-spec.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { SiteConfig } from '../../../protocols/site-config.ts'
import { withDefaults } from '../../../src/model/jobs/defaults.ts'
import { scratchFile } from './scratch.ts'

const read = (content) => readJobFile(scratchFile('job.yaml', content)).fields

const CLEAN = 'name: Zürich\nscript: |\n  echo a\n  echo b\nresources:\n  cpus: 2\n'

test.each([
  ['a byte-order mark', `\uFEFF${CLEAN}`],
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['CR', CLEAN.replaceAll('\n', '\r')],
  ['UTF-16', Buffer.from(`\uFEFF${CLEAN}`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\uFEFF${CLEAN}`, 'utf16le').swap16()],
  ['document markers', `---\n${CLEAN}---\n`],
  ['empty fields', `${CLEAN}env:\noutputs: null\n`],
  ['JSON and tabs', JSON.stringify({ name: 'Zürich', script: 'echo a\necho b\n', resources: { cpus: 2 } }, null, '\t')],
])('a file saved with %s reads like a clean one', (_how, content) => {
  expect(read(content)).toEqual(read(CLEAN))
})

test('values stay as typed wherever text is wanted', () => {
  const typed = ['007', '1.10', '1e3', 'no', '0x1F', 'null', '~', 'True', '.inf', '12345678901234567890', '{c}']
  const fields = read(`
name: 007
command: [${typed}]
env: { A: 1.10, B: null, C: }
sweep: [{ c: 0o17 }]
requires: { os: 10, labels: { python: 3.10 } }
array: 010
retries: 02`)
  expect(fields).toMatchObject({
    name: '007',
    command: typed,
    env: { A: '1.10', B: 'null', C: '' },
    sweep: [{ c: '0o17' }],
    requires: { os: '10', labels: { python: '3.10' } },
    array: '010',
    retries: 2,
  })
})

test('aliases and merge keys work', () => {
  const fields = read('sweep:\n- &first { a: 1, b: 01 }\n- { <<: *first, a: 2 }\n- *first')
  expect(fields.sweep).toEqual(['1', '2', '1'].map((a) => ({ a, b: '01' })))
})

const bomb = [...'bcdefghij'].map((name, at) => `${name}: &${name} [${Array(9).fill(`*${'abcdefghi'[at]}`)}]`)

test.each([
  ['', /job.yaml:1:1: the file is empty/],
  ['comand: [a]', /:1:1: comand: unknown field: did you mean "command"\?/],
  ['resources:\n  mem: 2G', /:2:3: resources.mem: unknown field: did you mean "memory"/],
  ['comand:', /:1:1: comand: unknown field/],
  ['colour: red', /unknown field: the fields here are name, command/],
  ['command: python3 a.py', /:1:1: command: expected a list.*use script/],
  ['resources:\n  time: 90', /:2:3: resources.time: "90" is ambiguous/],
  ['resources: { time: 1:30 }', /:1:14: resources.time: "1:30" is ambiguous/],
  ['array: 0x1F', /array: "0x1F" is not a range/],
  ['retries: "2"', /retries: expected a number.*remove the quotes/],
  ['sweep:\n  c: [1]\n  d: 2', /:3:3: sweep.d: expected a list/],
  ['env:\n  2x: a', /:2:3: env.2x: a name is letters/],
  ['inputs:\n- a\n- { path: b }', /:3:3: inputs\[1\].sha256: missing/],
  ['name: a\nname: b', /:2:1: name: already given on line 1/],
  ['name: a\n---\nname: b', /:3:1: a second document/],
  ['resources:\n\tcpus: 1', /:2:1: a tab cannot indent/],
  ['command: [echo, “a”]', /:1:17: command\[1\]: curly quotes/],
  ['env:\n\u00a0\u00a0A: b', /:2:1: there is a no-break/],
  ['# a\nname:\u00a0a\n\n# b\ncommand: [a]', /:2:6: there is a no-break/],
  ['name:\u00a0a # b\ncommand: [a]', /:1:6: there is a no-break/],
  ['command:\n  -\u00a0a\n  - b', /:2:3: command: there is a no-break/],
  ['command: [a, --c={c}]', /:1:\d+: YAML reads the braces of \{c\}.*quotes/],
  ['command:\n- echo a: b', /:2:3: command\[0\]: YAML reads this as named fields/],
  ['command: [a, && , b]', /command\[1\]: expected text/],
  ['command: [test, ! -f]', /command\[1\]: a value that starts with ! needs quotes/],
  ['outputs:\n- *.csv', /:2:3: YAML reads \*.csv as an alias/],
  ['command: [a\nname: b', /job.yaml:2:1: .*brackets/],
  ['```yaml\nname: a\n```', /Markdown/],
  ['- a', /:1:1: expected named fields/],
  [Buffer.from('\nname: é', 'latin1'), /:2:7: this character is not in UTF-8/],
  [Buffer.from(CLEAN, 'utf16le').swap16(), /save it as plain text in UTF-8/],
  [Buffer.from([0x50, 0x4b, 3, 4, 0, 0]), /not a text file/],
  [`a: &a [x]\n${bomb.join('\n')}`, /repeated by aliases/],
  ['command: &a [*a]', /repeated by aliases/],
  ['steps:\n  a: { command: [x], neds: [b] }', /:2:22: steps.a.neds: unknown field: did you mean "needs"/],
  ['deadline: 2027-03-01', /:1:1: deadline: .*add a time/],
  ['budgetUsd: 1,000', /budgetUsd: .*ambiguous: write 1000 or 1$/],
  ['budget: 5', /did you mean "budgetUsd"/],
  ['goal: soonest', /goal: .*not a goal/],
  ['siteCaps: { hpc: 500 }', /siteCaps.hpc: .*ambiguous/],
  ['size: 7', /size: .*in quotes/],
])('refuses %j', (content, message) => {
  expect(() => read(content)).toThrow(InputError)
  expect(() => read(content)).toThrow(message)
})

test('oversized input is refused, and messages stay short', () => {
  expect(() => read(Buffer.alloc(LIMITS.requestBytes + 1, 'a'))).toThrow(/larger than 16 MiB/)
  expect(() => read('['.repeat(20_000))).toThrow(InputError)
  expect(() => read(`${'k'.repeat(1000)}: 1\noutputs: [${Array(500).fill('/x')}]`)).toThrow(/^.{1,2000}and 496 more$/s)
})

test('a site config keeps its numbers and its text apart', () => {
  const text = 'version: 1\nname: 007\nlisten: none\nrpc: { listen: 127.0.0.1:1 }\nrunners: [{ kind: local, gpus: 2 }]'
  expect(readDocument(scratchFile('site.yaml', text), SiteConfig)).toMatchObject({
    name: '007',
    runners: [{ gpus: 2 }],
  })
})

const readConfig = (more) =>
  readDocument(scratchFile('site.yaml', `name: lab\nlisten: none\nrpc: { listen: 127.0.0.1:1 }\n${more}`), SiteConfig)

test.each(['{ max: 1, project: 1.10, memory: }', '[{ max: 1, project: 1.10, memory: }]'])(
  'the pilots %s keep their project as typed',
  (pilots) => {
    expect(readConfig(`runners: [{ kind: slurm, pilots: ${pilots} }]`).runners[0].pilots).toMatchObject([
      { project: '1.10' },
    ])
  },
)

test('a setting left empty takes its default', () => {
  const { defaults, isolation } = readConfig('defaults:\n  resources:\n    cpus:\nisolation:\n  scratch:')
  expect(withDefaults(JobSpec.parse({ command: ['true'] }), defaults).spec.resources).toEqual({ cpus: 1 })
  expect(isolation.scratch).toBe('/var/tmp')
})

test("a fault in a runner's only pool of pilots is told with its own line", () => {
  expect(() => readConfig('runners:\n- kind: slurm\n  pilots:\n    max: 1\n    tme: 1h')).toThrow(
    /:8:5: runners\[0\].pilots.tme: .*"time"/,
  )
})

test('any text survives being written as JSON or YAML', () => {
  const word = fc.string({ unit: 'grapheme' }).filter((text) => !text.includes('\0'))
  const property = fc.property(fc.array(word), (words) => {
    const command = ['echo', ...words]
    for (const text of [JSON.stringify({ command }), stringify({ command }, { defaultStringType: 'QUOTE_DOUBLE' })]) {
      expect(new YamlDocument('job', text).read(JobSpec).command).toEqual(command)
    }
  })
  fc.assert(property, { seed: 1 })
})

test('a damaged file is read, or refused with its place', () => {
  const pieces = [
    ...'[]{}:,-?&*!|>"\'#%@ \n\t',
    'command',
    'env',
    'sweep',
    'a',
    '1',
    '<<',
    ': ',
    '---',
    '!!set ',
    '!!omap ',
  ]
  const property = fc.property(fc.array(fc.constantFrom(...pieces), { maxLength: 14 }), (parts) => {
    try {
      new YamlDocument('job', `command: [a]\n${parts.join('')}`).read(JobSpec)
    } catch (error) {
      expect(error).toBeInstanceOf(InputError)
      expect(error.message).toMatch(/^job:\d+:\d+: /)
    }
  })
  fc.assert(property, { seed: 1, numRuns: 1_500 })
})
