// Bundles the command, the testnet's and the worker. Finding and reading some two thousand small files would take more
// than half of a node's start, and a third of a submit's. What a command imports only when it runs stays in files of its own.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { basename } from 'node:path'
import { build, transform } from 'esbuild'
import { globSync } from 'glob'
import { BUNDLE_FOLDER, saveByteCode } from '../dist/node/base/bundle-loader.js'
import { FOR_NODE } from './bundling.js'

const options = {
  ...FOR_NODE,
  outdir: BUNDLE_FOLDER,
  // The AWS SDK is bundled too. An install would take the newest of its own dependencies, and those are leaving Node 20.
  // These hold native code, or are large and seldom needed. Of a CommonJS package that is bundled, `import()` gives only `default`.
  external: ['koffi', 'libsql', 'undici', 'selfsigned'],
}

/** esbuild splits only ES modules, and the loader takes CommonJS. */
async function writeAsCommonJs({ path, text }) {
  const { code } = await transform(text, {
    format: 'cjs',
    supported: { 'dynamic-import': false },
    define: { 'import.meta.url': 'importMetaUrl' },
  })
  writeFileSync(path, code)
}

const { outputFiles } = await build({
  ...options,
  entryPoints: { peerbatch: 'node/app/cli/main.ts', testnet: 'testnet/main.ts' },
  outExtension: { '.js': '.cjs' },
  splitting: true,
  banner: {},
  write: false,
})

// V8 would take an earlier build's byte code for any source of the same length.
for (const file of globSync('*.cjs.*', { cwd: BUNDLE_FOLDER, absolute: true })) rmSync(file)
mkdirSync(BUNDLE_FOLDER, { recursive: true })
await Promise.all([
  ...outputFiles.map(writeAsCommonJs),
  build({
    ...options,
    entryPoints: { 'image-thread': 'node/app/tes/image-thread.ts', worker: 'node/execution/worker/main.ts' },
  }),
])
saveByteCode(outputFiles.map(({ path }) => basename(path)))
