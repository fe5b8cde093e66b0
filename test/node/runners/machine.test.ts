import { writeFileSync } from 'node:fs'
import { availableParallelism, totalmem } from 'node:os'
import { join } from 'node:path'
import { afterEach, expect, test, vi } from 'vitest'
import { describeMachine } from '../../../node/runners/machine.ts'
import { scratchFolder } from './test-runner.ts'

afterEach(() => vi.unstubAllEnvs())

test('what site.yaml leaves out is measured', () => {
  const dir = scratchFolder()
  vi.stubEnv('PATH', dir)
  vi.stubEnv('CUDA_VISIBLE_DEVICES', '0')
  const machine = describeMachine({ kind: 'local' }, { a: 'b' }, join(dir, 'not/yet/made'))
  expect(machine).toMatchObject({
    cpus: availableParallelism(),
    gpuDevices: [],
    arch: process.arch,
    labels: { a: 'b' },
  })
  expect(Math.min(machine.memoryMiB, machine.diskMiB)).toBeGreaterThan(0)
  expect(machine.memoryMiB).toBeLessThanOrEqual(totalmem() / 2 ** 20)
  expect(describeMachine({ kind: 'local', cpus: 0, memory: 64 }, {}, dir)).toMatchObject({ cpus: 0, memoryMiB: 64 })
})

test.each([
  [{}, undefined, ['0', '1', '2'], undefined],
  [{}, '1,0', ['1', '0'], 'NVIDIA A100'],
  [{}, 'GPU-c', ['GPU-c'], 'Tesla T4'],
  [{}, '2,-1,0', ['2'], 'Tesla T4'],
  [{}, '', [], undefined],
  [{ gpus: 0 }, undefined, [], undefined],
  [{ gpus: 4, gpuType: 'big' }, undefined, ['0', '1', '2', '3'], 'big'],
  [{ gpus: 1 }, '2,1', ['2'], 'Tesla T4'],
  [{ gpus: ['1'] }, undefined, ['1'], 'NVIDIA A100'],
])('GPUs with config %j and CUDA_VISIBLE_DEVICES=%s', (config, visible, gpuDevices, gpuType) => {
  const dir = scratchFolder()
  const listing = '0, GPU-aa, NVIDIA A100\n1, GPU-bb, NVIDIA A100\n2, GPU-cc, Tesla T4'
  writeFileSync(join(dir, 'nvidia-smi'), `#!/bin/sh\necho '${listing}'`, { mode: 0o755 })
  vi.stubEnv('PATH', dir)
  vi.stubEnv('CUDA_VISIBLE_DEVICES', visible)
  expect(describeMachine({ kind: 'local', ...config }, {}, dir)).toMatchObject({ gpuDevices, gpuType })
})
