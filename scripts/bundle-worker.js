// Builds the one file that a rented machine downloads. The process that runs tasks must stay small, as it forks
// for each, so it is a bundle of its own, carried as text.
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
