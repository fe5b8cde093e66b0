// Replaces one compiled module with a bundle of all that it imports; node/base/libp2p.ts says why.
import { build } from 'esbuild'
import { FOR_NODE } from './bundling.js'

await build({ ...FOR_NODE, entryPoints: ['node/base/libp2p.ts'], outfile: 'dist/node/base/libp2p.js' })
