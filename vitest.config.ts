import { defineConfig } from 'vitest/config'

// Timeouts only catch hangs: tests wait on conditions, and must pass on a busy machine.
const patience = { testTimeout: 90_000, hookTimeout: 90_000, expect: { poll: { timeout: 45_000, interval: 50 } } }

export default defineConfig({
  test: {
    maxWorkers: 3,
    projects: [
      { test: { ...patience, name: 'quick', include: ['test/**/*.test.ts'], exclude: ['test/real/**'] } },
      { test: { ...patience, name: 'real', include: ['test/real/**/*.test.ts'], testTimeout: 600_000 } },
    ],
  },
})
