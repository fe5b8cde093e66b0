// Replaces one compiled module with a bundle of all that it imports; node/overlay/libp2p.ts says why.
import { build } from 'esbuild'

await build({
  entryPoints: ['node/overlay/libp2p.ts'],
  outfile: 'dist/node/overlay/libp2p.js',
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node20',
  // Some of libp2p's dependencies are CommonJS, and require Node's own modules.
  banner: { js: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);" },
  logLevel: 'warning',
})
