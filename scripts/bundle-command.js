// Bundles the command, and the testnet's. Finding and reading some two thousand small files would take more than half of
// a node's start, and a third of a submit's. What a command imports only when it runs stays in files of its own.
import { readFileSync } from 'node:fs'
import { build } from 'esbuild'
import { FOR_NODE } from './bundling.js'

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'))
const AWS = Object.keys(dependencies).filter((name) => name.startsWith('@aws-sdk/'))

await build({
  ...FOR_NODE,
  entryPoints: {
    peerbatch: 'node/app/cli/main.ts',
    testnet: 'testnet/main.ts',
    'image-thread': 'node/app/tes/image-thread.ts',
  },
  // As deep as node/base/, since package-path.ts finds the package's root from there.
  outdir: 'dist/bundles/command',
  splitting: true,
  // These hold native code, or are large and seldom needed. Of a CommonJS package that is bundled, `import()` gives only `default`.
  external: ['koffi', 'libsql', 'zstddec', 'undici', 'selfsigned', ...AWS],
})
