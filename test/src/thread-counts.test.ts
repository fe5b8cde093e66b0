import { expect, test } from 'vitest'
import { threadCounts } from '../../src/host/attempts/thread-counts.ts'

test.each([
  ['its CPUs', {}, undefined, '8'],
  ['the fewer that its user gave OpenMP', { OMP_NUM_THREADS: '2,1' }, undefined, '2'],
  ['its CPUs, though its user gave OpenMP more', { OMP_NUM_THREADS: '64' }, undefined, '8'],
  ['the CPUs of one rank', {}, { SLURM_NTASKS: '2', SLURM_CPUS_PER_TASK: '4' }, '4'],
  ['one, with a rank on each CPU', {}, { SLURM_NTASKS: '8' }, '1'],
])("a task's libraries start as many threads as %s", (_, own, allocation, count) => {
  expect(threadCounts(8, own, { allocation })).toMatchObject({ OPENBLAS_NUM_THREADS: count, MKL_NUM_THREADS: count })
})
