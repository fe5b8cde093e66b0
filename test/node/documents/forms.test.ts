import { execFileSync } from 'node:child_process'
import fc from 'fast-check'
import { describe, expect, test, vi } from 'vitest'
import { lineOfWords, wordsOfLine } from '../../../node/documents/forms/command-line.ts'
import { earlierJob } from '../../../node/documents/forms/earlier-job.ts'
import { draftOf } from '../../../node/documents/forms/form-draft.ts'
import { specOf } from '../../../node/documents/forms/form-spec.ts'
import { problemsIn } from '../../../node/documents/forms/problems.ts'
import { JobSpec } from '../../../protocols/job-spec.ts'
import { withDefaults } from '../../../src/model/jobs/defaults.ts'

const DEFAULTS = { resources: { timeSeconds: 3_600 }, placement: {} }
const hash = (digit) => String(digit).repeat(64)
const uploads = (...paths) => paths.map((path, at) => ({ path, sha256: hash(at) }))
const stored = (spec) => withDefaults(spec, DEFAULTS).spec
const submitted = (fields, files = []) => specOf(draftOf(fields), files).spec

function again(spec, changes = {}, files = []) {
  const earlier = earlierJob(spec, DEFAULTS)
  return stored(specOf(draftOf({ ...earlier.fields, ...changes }, earlier), files, spec).spec)
}

function problemsOf(submit) {
  try {
    submit()
  } catch (error) {
    return (error.problems ?? problemsIn(error.message)).map(({ field, message }) => `${field} > ${message}`)
  }
  return []
}

test('a glob that would take years to match is refused', () => {
  const jobFile = `command: [x]\ninputs: ["${'*a'.repeat(20)}b"]`
  expect(problemsOf(() => submitted({ jobFile }, uploads('a'.repeat(60))))).toEqual([
    expect.stringMatching(/^inputs > .* take too long to match/),
  ])
})

describe('a command line', () => {
  test('with a million commas after an open brace is one word', () => {
    expect(wordsOfLine(`{${','.repeat(1_000_000)}`)).toHaveLength(1)
  })

  test('has the words that a shell finds in it', () => {
    const line = String.raw`a\ b "c \"d\" \$e \f" 'g|h'"" '' --x={x} {{y}} é#  \
      end`
    const printed = execFileSync('sh', ['-c', `printf '%s\\n' ${line}`], { encoding: 'utf8' })
    expect(wordsOfLine(line)).toEqual(printed.split('\n').slice(0, -1))
  })

  test('comes back from any words', () => {
    const word = fc.string({ unit: fc.constantFrom(...'a1 \n\t\'"\\$`{},.=#~*|é') })
    fc.assert(
      fc.property(fc.array(word), (words) => void expect(wordsOfLine(lineOfWords(words))).toEqual(words)),
      { seed: 1 },
    )
  })

  test.each(['a > b', 'a | b', 'a "$B"', 'a *.csv', 'A=1 b', 'a\nb', 'a ~/b', 'a {1..3}', "a # it's"])(
    '%j gets a shell',
    (command) => {
      expect(submitted({ command }).command).toEqual(['bash', '-c', command])
    },
  )
})

describe('a form', () => {
  test('gives the spec that its flags would', () => {
    const fields = {
      command: 'fit {rate}',
      sweep: 'rate = 0.1, 007\r\n\n',
      memory: '1.5G',
      time: '1:30:00',
      env: 'A= b=c',
      sites: 'lab, hpc',
      budget: '$5',
    }
    expect(submitted(fields, uploads('data.csv'))).toEqual(
      JobSpec.parse({
        command: ['fit', '{rate}'],
        sweep: { rate: ['0.1', '007'] },
        resources: { memoryMiB: 1536, timeSeconds: 5400 },
        env: { A: ' b=c' },
        placement: { sites: ['lab', 'hpc'] },
        budgetUsd: 5,
        inputs: uploads('data.csv'),
      }),
    )
  })

  test("reads a script's directives, which its fields outrank", () => {
    const script = '#!/bin/sh\n#SBATCH --time=10 --mem-per-cpu=1G -c 2 --array=1-3\necho hi\n'
    expect(submitted({ script, args: "'a b'", cpus: '4' })).toMatchObject({
      script,
      array: '1-3',
      resources: { cpus: 4, memoryMiB: 4096, timeSeconds: 600 },
      batchScript: { system: 'slurm', args: ['a b'] },
    })
  })

  test("finds a job file's inputs among the uploads, and sends the others along", () => {
    const jobFile =
      'command: [cat, "folds/{k}.csv"]\nsweep: { k: [a, b] }\ninputs: ["folds/{k}.csv", "./*.py"]\nshared: [ref/]'
    const { inputs } = submitted({ jobFile }, uploads('folds/a.csv', 'folds/b.csv', 'x.py', 'ref/genome', 'notes'))
    expect(inputs).toEqual([
      { path: 'folds/a.csv', sha256: hash(0), pattern: 'folds/{k}.csv' },
      { path: 'folds/b.csv', sha256: hash(1), pattern: 'folds/{k}.csv' },
      { path: 'x.py', sha256: hash(2) },
      { path: 'ref/genome', sha256: hash(3), shared: true },
      { path: 'notes', sha256: hash(4) },
    ])
  })

  test("a job file's glob may lie in each task's own folder", () => {
    const jobFile = 'command: [ls]\nsweep: { k: [a, "b[1]"] }\ninputs: ["in/{k}/*.csv"]'
    const { inputs } = submitted({ jobFile }, uploads('in/a/x.csv', 'in/b[1]/y.csv'))
    expect(inputs.map(({ pattern }) => pattern)).toEqual(['in/{k}', 'in/{k}'])
  })

  test('tells of every field that cannot be read, at once', () => {
    const fields = {
      script: '#!/bin/sh\n#SBATCH --time=soon\ntrue',
      memory: '4',
      time: '90',
      cpus: 'two',
      sweepTable: 'a,b\n1',
    }
    expect(problemsOf(() => submitted(fields)).sort()).toEqual(
      [
        /^cpus > "two"/,
        /^memory > "4" is not a size/,
        /^script > line 2: /,
        /^sweepTable > line 2: /,
        /^time > "90" is ambiguous/,
      ].map((text) => expect.stringMatching(text)),
    )
  })

  test.each([
    [{ script: ' ' }, 'script > there is nothing to run'],
    [{ command: "echo 'a" }, "command > a ' is never closed"],
    [{ command: 'true', cpus: '0' }, 'cpus > must be more than 0'],
    [{ command: 'true', array: '5-1' }, 'array > '],
    [{ command: 'true', sweep: 'a=1,,2' }, 'sweep > a=1,,2 has an empty value'],
    [{ command: 'true', env: '1A=b' }, 'env > env.1A: a name is'],
    [{ command: 'echo {rat}', sweep: 'rate=1' }, 'command > {rat} is no placeholder'],
    [{ command: 'echo {a} > out', sweep: 'a=1,$(id)' }, 'command > a shell runs this line'],
    [{ command: 'true', workdir: '~/work' }, 'workdir > expected an absolute path'],
    [{ script: '#!/bin/sh\nmodule load gcc\nmake' }, 'script > line 2: `module load` needs your shell'],
    [{ jobFile: 'command: [a]\nretires: 1' }, 'jobFile > line 2: retires: unknown field'],
  ])('%j is refused beside its field', (fields, problem) => {
    expect(problemsOf(() => submitted(fields))).toEqual([expect.stringContaining(problem)])
  })

  test.each([
    [`inputs: [${import.meta.filename}]`, 'is not among the uploaded files'],
    [`inputs: [../../..${import.meta.dirname}]`, 'is not among the uploaded files'],
    ['inputs: [package.json]', 'is not among the uploaded files'],
    [`shared: ["${import.meta.dirname}/*"]`, 'matches no file'],
    [`software: ${import.meta.dirname}`, "a node does not read its users' files"],
    [`image: ${import.meta.filename}`, "a node does not read its users' files"],
    ['workdir: .', 'expected an absolute path'],
  ])("gets no file of the node's with %s", (line, refusal) => {
    const problems = problemsOf(() => submitted({ jobFile: `command: [ls]\n${line}` }))
    expect(problems).toEqual([expect.stringMatching(`^jobFile > line 2: .*${refusal}`)])
  })

  test("gets no variable of the node's", () => {
    vi.stubEnv('NODE_KEY', 'private')
    vi.stubEnv('HOME', '/private')
    vi.stubEnv('SBATCH_ACCOUNT', 'private')
    for (const directive of ['#SBATCH --export=ALL,NODE_KEY -o ~/log', '#$ -V -v NODE_KEY']) {
      for (const workdir of ['', '/work']) {
        const form = draftOf({ script: `#!/bin/sh\n${directive}\ntrue`, workdir })
        expect(JSON.stringify([specOf(form, []), form.remarks])).not.toContain('private')
      }
    }
    vi.unstubAllEnvs()
  })

  test("refuses a site's folder among the uploads", () => {
    const files = uploads('work/lab/site.yaml', 'work/lab/site.key')
    expect(problemsOf(() => submitted({ command: 'ls' }, files))).toEqual([
      expect.stringMatching(/^inputs > work\/lab is a site's folder/),
    ])
  })
})

describe('running again', () => {
  const tree = { sha256: hash(9), sizeBytes: 1, packedBytes: 1, unpackedBytes: 1 }
  const text = fc.string({ unit: fc.constantFrom(...'ab1 ,;"\'\n=#'), maxLength: 4 })
  const value = fc.oneof(text, fc.constantFrom('Total', '(m)', 'x', '007'))
  const work = fc.oneof(
    fc.record({ command: fc.array(text, { maxLength: 3 }).map((words) => ['run', ...words]) }),
    fc.constantFrom({ script: 'true' }, { script: '#SBATCH -c 3\ntrue' }),
  )
  const rest = fc.record(
    {
      name: text.filter(Boolean),
      env: fc.dictionary(fc.constantFrom('A', 'B'), text, { noNullPrototype: true }),
      sweep: fc.oneof(
        fc.record({ x: fc.array(value, { minLength: 1, maxLength: 3 }) }),
        fc.array(fc.record({ x: value, y: value }), { minLength: 1, maxLength: 3 }),
      ),
      outputs: fc.array(text.filter(Boolean), { maxLength: 2 }),
      resources: fc.record(
        { memoryMiB: fc.nat(5_000), timeSeconds: fc.integer({ min: 1, max: 1e6 }), diskMiB: fc.nat(9) },
        { requiredKeys: [] },
      ),
      inputs: fc.constant([
        { path: 'd/', sha256: hash(1) },
        { path: 'd/a', sha256: hash(2), mode: 0o600, shared: true },
      ]),
      software: fc.constant([{ path: '/opt/env', tree }]),
      checkpoint: fc.constant({ paths: ['state'] }),
      placement: fc.constantFrom({ sites: ['a'], cloud: 'never' }, { excludeSites: ['b'] }),
    },
    { requiredKeys: [] },
  )

  test('with no changes gives the same job', () => {
    fc.assert(
      fc.property(work, rest, (work, rest) => {
        const spec = stored(JobSpec.parse({ ...work, ...rest }))
        expect(again(spec)).toEqual(spec)
      }),
      { seed: 1, numRuns: 100 },
    )
  })

  test('a workflow is a job file, which keeps its inputs and software', () => {
    const steps = { a: { command: ['a'], inputs: uploads('own') }, b: { script: 'b', needs: ['a'], array: '1-2' } }
    const spec = stored(JobSpec.parse({ steps, inputs: uploads('data'), software: [{ path: '/opt/env', tree }] }))
    expect(Object.keys(earlierJob(spec, DEFAULTS).fields)).toEqual(['jobFile'])
    expect(again(spec)).toEqual(spec)
  })

  test("an edited directive takes effect, and a shell's variables are kept but not shown", () => {
    const script = '#!/bin/sh\n#SBATCH --time=10 -o first.log\ntrue\n'
    const spec = stored({ ...submitted({ script, memory: '1G', workdir: '/work' }), env: { KEY: 'private' } })
    expect(earlierJob(spec, DEFAULTS).fields).toEqual({ script, args: '', memory: '1G', workdir: '/work' })
    expect(again(spec, { script: script.replace('10 -o first', '20 -c 2 -o second'), memory: '' })).toEqual(
      expect.objectContaining({
        resources: { cpus: 2, timeSeconds: 1200 },
        env: { KEY: 'private' },
        batchScript: expect.objectContaining({ stdout: 'second.log' }),
      }),
    )
  })

  test('a new upload replaces an input, and a new task that lacks its own file is refused', () => {
    const jobFile = 'command: [cat]\nsweep: { k: [a] }\ninputs: ["{k}.csv"]'
    const spec = stored(submitted({ jobFile }, uploads('a.csv', 'fit.py')))
    const files = [
      { path: 'b.csv', sha256: hash(7) },
      { path: 'fit.py', sha256: hash(8) },
    ]
    expect(problemsOf(() => again(spec, { sweep: 'k=a,b' }))).toEqual([
      expect.stringMatching(/^inputs > input b.csv is not among/),
    ])
    expect(again(spec, { sweep: 'k=a,b' }, files).inputs).toEqual([
      spec.inputs[0],
      { ...files[0], pattern: '{k}.csv' },
      files[1],
    ])
  })
})
