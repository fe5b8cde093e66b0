import { spawnSync } from 'node:child_process'
import { expect, test } from 'vitest'
import { packagePath } from '../../../../../node/base/package-path.ts'

test('the program that a pilot of release 0.1.0 names is still there, and reads its orders', () => {
  const program = packagePath('dist/node/remote/pilot.js')
  const { stderr } = spawnSync(process.execPath, [program], { encoding: 'utf8', env: {} })
  expect(stderr).toMatch(/ZodError[\s\S]*timeSeconds/)
})
