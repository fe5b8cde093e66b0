import { expect, test } from 'vitest'
import { JobSpec } from '../../protocols/job-spec.ts'
import { withResources } from '../../src/model/jobs/batch-script.ts'

test.each([
  ['slurm', '--mem-per-cpu=100 --mem-bind=local', '--mem-bind=local'],
  ['gridengine', '-l h_vmem=1G -l rocky -q mem', '-l rocky -q mem'],
])('a retry with more memory drops what the script told %s about memory', (system, before, after) => {
  const spec = JobSpec.parse({ script: 'run', batch: { system, options: before.split(' ') } })
  expect(withResources(spec, { memoryMiB: 4096 }).batch.options.join(' ')).toBe(after)
  expect(withResources(spec, { timeSeconds: 60 }).batch).toEqual(spec.batch)
})
