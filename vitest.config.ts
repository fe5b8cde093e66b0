import { defineConfig } from 'vitest/config'
import { PATIENCE_MS } from './test/support/patience.ts'

const patience = {
  testTimeout: 2 * PATIENCE_MS,
  hookTimeout: 2 * PATIENCE_MS,
  expect: { poll: { timeout: PATIENCE_MS, interval: 50 } },
}

export default defineConfig({
  test: {
    maxWorkers: 3,
    projects: [
      { test: { ...patience, name: 'quick', include: ['test/**/*.test.ts'], exclude: ['test/real/**'] } },
      { test: { ...patience, name: 'real', include: ['test/real/**/*.test.ts'], testTimeout: 600_000 } },
    ],
  },
})
