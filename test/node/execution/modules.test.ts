import { expect, test } from 'vitest'
import { namesIn } from '../../../node/execution/modules/listing.ts'
import { installationOf } from '../../../node/execution/modules/module-folders.ts'
import { JobSpec } from '../../../protocols/job-spec.ts'

test('the terse lists of Lmod and of Environment Modules give their names alone', () => {
  const list = '/opt/files:\ngcc/\ngcc/12(default) <L>\ncc(@gcc/12)\ngcc/13 <H>\nnull\nNo module(s) found\n'
  expect(namesIn(list)).toEqual(['gcc/12', 'cc', 'gcc/13', 'null'])
})

test.each([
  ['/opt/apps/gcc/12.2/lib/gcc/x86', '/opt/apps/gcc/12.2'],
  ['/sw/spack/linux-zen2/python-3.11.4-x7f/bin', '/sw/spack/linux-zen2/python-3.11.4-x7f'],
  ['/sw/spack/gcc-12.2/python-3.11.4-x7f/bin', '/sw/spack/gcc-12.2/python-3.11.4-x7f'],
  ['/sw/spack/gcc-12.2/zlib-1.3-b2c/lib', undefined],
  ['/opt/python/bin', '/opt/python'],
  ['/opt/apps/bin', undefined],
  ['/scratch/python', undefined],
])('for gcc/12.2 and Python/3.11.4, the installation that holds %s is %s', (path, folder) => {
  expect(installationOf(path, ['gcc/12.2', 'Python/3.11.4'])).toBe(folder)
})

test('a job with both modules and an image is refused', () => {
  const tree = { sha256: 'a'.repeat(64), sizeBytes: 1, packedBytes: 1, unpackedBytes: 1 }
  const spec = { command: ['true'], modules: ['gcc'], image: { name: 'debian', tree, arch: 'x64' } }
  expect(JobSpec.safeParse(spec).error?.issues).toMatchObject([{ path: ['modules'] }])
})
