/** Whatever file submit is given, it yields a valid spec or a short error that names the file. */
import { rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { beforeEach, expect, test, vi } from 'vitest'
import { SpecDraft } from '../../../../node/app/cli/submission/spec-draft.ts'
import { InputError } from '../../../../node/base/errors.ts'
import { JobSpec } from '../../../../protocols/job-spec.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { scratch } from '../../documents/scratch.ts'

beforeEach(() => {
  const remarks = vi.spyOn(process.stderr, 'write').mockReturnValue(true)
  return () => remarks.mockRestore()
})

function read(path, content) {
  // Some file systems flush a file that is overwritten.
  rmSync(path, { force: true })
  writeFileSync(path, content)
  return new SpecDraft({ files: [path], command: [] }, { dryRun: true }).toSpec([])
}

function check(name, contents, place = '') {
  const path = join(scratch(), name)
  const seen = new Set()
  const property = fc.property(contents, (content) => {
    let spec: JobSpec
    try {
      spec = read(path, content)
    } catch (error) {
      if (!(error instanceof InputError)) throw error
      expect(error.message).toMatch(new RegExp(`^${path}${place}.{10,3000}$`, 's'))
      seen.add('refused')
      return
    }
    expect(JobSpec.parse(JSON.parse(JSON.stringify(spec)))).toEqual(spec)
    seen.add('read')
  })
  fc.assert(property, { seed: 1, numRuns: 300 })
  expect(seen).toEqual(new Set(['read', 'refused']))
}

const oneOf = (words) => fc.constantFrom(...words.split(' '))
const value = fc.oneof(
  oneOf('1 2 0 -1 4G 1:2:3 1-5 1-9:2%3 999999999 99999999999999999999 y ALL gpu:2 afterok:a __proto__ constructor ""'),
  fc
    .array(oneOf(`1 0 9999 - : , % = " ' # \\ $ a G . [ ] \t \u00a0 \u2028`), { maxLength: 6 })
    .map((parts) => parts.join('')),
)
/** A + in an option stands for a space. */
const scriptOf = (prefix, options) =>
  fc
    .array(fc.tuple(oneOf(options), value), { maxLength: 3 })
    .map((lines) =>
      ['#!/bin/sh', ...lines.map(([option, value]) => `${prefix} ${option.replaceAll('+', ' ')}${value}`)].join('\n'),
    )

test('a #SBATCH script with any values is read, or refused with its line', () => {
  const options =
    '-t -c+ -n -N -a+ -J+ -o+ -D+ -d+ -G --mem= --mem-per-cpu= --mem-per-gpu= --gres= --gpus-per-task= --cpus-per-gpu= ' +
    '--gpus-per-socket= --ntasks-per-node= --ntasks-per-gpu= --export= --tmp= --open-mode= --partition= --nice - --'
  check('job.sh', scriptOf('#SBATCH', options), ':\\d+: ')
})

test('a #$ script with any values is read, or refused with its line', () => {
  const options =
    '-l+ -l+h_rt= -l+h_vmem= -l+gpu= -pe+smp+ -t+ -tc+ -N+ -o+ -S+ -wd+ -v+ -j+ -hold_jid+ -q+ -binding+ -'
  check('job.sh', scriptOf('#$', options), ':\\d+: ')
})

/** Overwrites, drops and repeats stretches of a good file's bytes. */
const damaged = (text) =>
  fc
    .array(fc.tuple(fc.nat(text.length), fc.nat(8), fc.oneof(fc.uint8Array({ maxLength: 2 }), value)), { maxLength: 3 })
    .map((cuts) =>
      cuts.reduce(
        (bytes, [at, length, patch]) =>
          Buffer.concat([bytes.subarray(0, at), Buffer.from(patch), bytes.subarray(at + length)]),
        Buffer.from(text),
      ),
    )

const JOB = {
  name: 'fit',
  command: ['fit', '{c}'],
  env: { A: 1 },
  resources: { cpus: 2, memory: '2G', time: '1h' },
  sweep: { c: [1, 2] },
  placement: { sites: ['lab'] },
  deadline: '2027-03-01T18:00Z',
  budgetUsd: 5,
}

test.each([
  ['job.json', JSON.stringify(JOB, null, 1)],
  ['job.yaml', 'env: &e { A: b }\nsteps:\n  a: { script: x, env: *e }\n  b:\n    command: [y]\n    needs: [a]\n'],
  ['job.sh', '#!/bin/sh\n#SBATCH -J "a b" --array=1-9:2%3\n#SBATCH --time=1-0 --mem 2G --gres=gpu:1\nrun\n'],
  ['job', '#!/bin/sh\n#$ -N a -t 1-9:2\n#$ -l h_rt=1::,h_vmem=2G -pe smp 2\nrun\n'],
])('a damaged %s is read, or refused with its name', (name, text) => {
  check(name, damaged(text))
})

test.each([
  ['bytes', () => 'a'.repeat(LIMITS.requestBytes + 1), /larger than 16 MiB/],
  ['lines', () => `command:\n${'- a\n'.repeat(4_000_000)}`, /more than 1000000 lines/],
  ['values', () => `command: [${'a,'.repeat(8_000_000)}]`, /more than 1000000 punctuation/],
  ['brackets', () => '['.repeat(16_000_000), /more than 1000000 punctuation/],
  ['depth', () => '['.repeat(900_000), /nested too deeply/],
  ['entries', () => `command:\n${'- a\n'.repeat(900_000)}`, /:2:1: this has more than 50000 entries/],
  ['tasks', () => 'command: [a]\narray: 0-999999999999999', /more than the 10000000/],
  ["a script's length", () => `#!/bin/sh\n${'a'.repeat(LIMITS.scriptLength)}`, /a script may take 4 MiB/],
  ['directives', () => `#!/bin/sh\n${'#SBATCH -n1\n'.repeat(100_000)}`, /:1002: a script may have 1000 directives/],
  ["a directive's length", () => `#!/bin/sh\n#$ -N ${'a'.repeat(1_000_000)}`, /:2: a script may have/],
  ['kept options', () => `#!/bin/sh\n${'#$ -q a\n'.repeat(51)}`, /more than 100 words/],
  ['overlapping indexes', () => '#!/bin/sh\n#SBATCH -a 1-999999999,5-999999999', /:2: .*overlap/],
])('a file past the limit on %s is refused', (_what, content, message) => {
  expect(() => read(join(scratch(), 'job'), content())).toThrow(message)
})

test('a sweep may be longer than any other list', () => {
  const { sweep } = read(join(scratch(), 'job'), `{"command": ["a"], "sweep": {"c": [${'1,'.repeat(50_009)}1]}}`)
  expect(sweep.c).toHaveLength(50_010)
})
