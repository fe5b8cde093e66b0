// Builds the one file that a rented machine downloads. The process that runs tasks must stay small, as it forks
// for each, so it is a bundle of its own, carried as text.
import { build } from 'esbuild'

const options = {
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node20',
  // Native code cannot be carried along, and must not be picked up from wherever the file comes to lie.
  alias: { koffi: 'data:text/javascript,' },
  minifyWhitespace: true,
  // Some dependencies are CommonJS, and require Node's own modules.
  banner: { js: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);" },
  logLevel: 'warning',
}

const { outputFiles } = await build({ ...options, entryPoints: ['node/worker/main.ts'], write: false })
await build({
  ...options,
  entryPoints: ['node/cloud/boot/main.ts'],
  outfile: 'dist/worker.mjs',
  define: { WORKER_SOURCE: JSON.stringify(outputFiles[0].text) },
})
