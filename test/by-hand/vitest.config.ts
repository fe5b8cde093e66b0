/** Tests whose programs are too large for CI: `npx vitest run --config test/by-hand/vitest.config.ts`. */
import { defineConfig } from 'vitest/config'

export default defineConfig({ test: { include: ['test/by-hand/cromwell.ts'], testTimeout: 900_000 } })
