// Builds the one file that a rented machine downloads. The process that runs tasks must stay small, as it forks
// for each, so it is a bundle of its own, carried as text.
import { mkdirSync, writeFileSync } from 'node:fs'
import { build } from 'esbuild'
import { FOR_NODE } from './bundling.js'

const options = {
  ...FOR_NODE,
  // Native code cannot be carried along, and must not be picked up from wherever the file comes to lie.
  alias: { koffi: 'data:text/javascript,' },
  minifyWhitespace: true,
}

const { outputFiles } = await build({ ...options, entryPoints: ['node/execution/worker/main.ts'], write: false })
await build({
  ...options,
  entryPoints: ['node/cloud/ec2/instance-main.ts'],
  outfile: 'dist/worker.mjs',
  define: { WORKER_SOURCE: JSON.stringify(outputFiles[0].text) },
})

// A pilot that release 0.1.0 queued names this path, and may start after an upgrade.
mkdirSync('dist/node/remote', { recursive: true })
writeFileSync('dist/node/remote/pilot.js', "import '../runners/remote/agent/pilot-main.js'\n")
