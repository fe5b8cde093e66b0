import { existsSync, readFileSync } from 'node:fs'
import { basename, dirname, relative, resolve } from 'node:path'
import { globSync } from 'glob'
import { defineConfig, type Plugin } from 'vitest/config'
import { BaseSequencer, type TestSpecification } from 'vitest/node'
import { PATIENCE_MS } from './test/support/patience.ts'

// Node parses these certificates at every start, and the tests start it very often. Only the test that runs npm needs them.
process.env.REGISTRY_CA_CERTS ??= process.env.NODE_EXTRA_CA_CERTS ?? ''
delete process.env.NODE_EXTRA_CA_CERTS

// Submit would send along the environment of whoever runs the tests.
delete process.env.CONDA_PREFIX
delete process.env.VIRTUAL_ENV

// On a machine with Lmod, each of the many nodes that the tests start would run a login shell to list its modules.
process.env.PEERBATCH_MODULES = 'none'

const patience = {
  testTimeout: 2 * PATIENCE_MS,
  hookTimeout: 2 * PATIENCE_MS,
  expect: { poll: { timeout: PATIENCE_MS, interval: 50 } },
}

/** Vitest starts the largest files first, which would leave these to run alone at the end. They start in this order. */
const SLOWEST = `slurm gridengine environments htcondor package cloud-faults simulator private-network crashes dashboard
  snakemake relay twelve-nodes large-output broken-rules scenario replay restore faults`.split(/\s+/)

/** These replace a module, which lasts as long as the process. So each has a process of its own. */
const MOCKING = globSync('test/**/*.test.ts').filter((file) => readFileSync(file, 'utf8').includes('vi.mock('))

/**
 * Gives the tests the compiled product, which Node loads itself. Through Vite, each test file would evaluate and
 * optimize it anew, and every use of an import would be a call.
 */
const compiledProduct: Plugin = {
  name: 'compiled-product',
  enforce: 'pre',
  resolveId(path, importer) {
    if (!importer || !/^\..*\.ts$/.test(path)) return undefined
    const compiled = resolve('dist', relative('.', resolve(dirname(importer), path))).replace(/\.ts$/, '.js')
    return existsSync(compiled) ? compiled : undefined
  },
}
const compiled = { server: { deps: { external: [/\/dist\/.*\.js$/] } } }

class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => {
      const at = SLOWEST.indexOf(basename(moduleId, '.test.ts'))
      return at < 0 ? SLOWEST.length : at
    }
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b))
  }
}

export default defineConfig({
  test: {
    maxWorkers: 3,
    globalSetup: 'test/support/compile.ts',
    sequence: { sequencer: SlowestFirst },
    projects: [
      {
        plugins: [compiledProduct],
        test: {
          ...patience,
          ...compiled,
          name: 'quick',
          include: ['test/**/*.test.ts'],
          exclude: ['test/real/**', ...MOCKING],
          isolate: false,
          setupFiles: 'test/support/clean-slate.ts',
        },
      },
      { test: { ...patience, name: 'mocking', include: MOCKING } },
      {
        plugins: [compiledProduct],
        test: {
          ...patience,
          ...compiled,
          name: 'real',
          include: ['test/real/**/*.test.ts'],
          testTimeout: 600_000,
          // These spend about half their time waiting, for a batch system above all. Fewer would leave two cores idle.
          maxWorkers: 6,
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
})
