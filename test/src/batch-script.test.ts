import { expect, test } from 'vitest'
import { JobSpec } from '../../protocols/job-spec.ts'
import { withResources } from '../../src/model/jobs/batch-script.ts'
import { at, federation, MINUTE } from '../support/federation.ts'

test.each([
  ['slurm', '--mem-per-cpu=100 --mem-bind=local', '--mem-bind=local'],
  ['gridengine', '-l h_vmem=1G -l rocky -q mem', '-l rocky -q mem'],
])('a retry with more memory drops what the script told %s about memory', (system, before, after) => {
  const spec = JobSpec.parse({ script: 'run', batch: { system, options: before.split(' ') } })
  expect(withResources(spec, { memoryMiB: 4096 }).batch.options.join(' ')).toBe(after)
  expect(withResources(spec, { timeSeconds: 60 }).batch).toEqual(spec.batch)
})

test.each([
  ['slurm', undefined, 'running'],
  ['gridengine', '1-2', 'running'],
  ['slurm', '1-2', 'pending'],
  ['pbspro', undefined, 'pending'],
  ['lsf', undefined, 'pending'],
])('a %s script with the array %s, sent to a host of the first release, is %s', (system, array, state) => {
  const { submit, runFor } = federation([1, { cpus: 4, capabilities: [] }])
  const script = { command: undefined, script: 'run', outputs: ['a.out'], batchScript: { system, stdout: 'a.out' } }
  const job = submit(1, { ...script, array, ...at('site-2') })
  runFor(MINUTE)
  expect(job.state()).toBe(state)
})
