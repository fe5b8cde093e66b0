// Replaces one compiled module with a bundle of all that it imports; node/overlay/libp2p.ts says why.
import { build } from 'esbuild'
import { FOR_NODE } from './bundling.js'

await build({ ...FOR_NODE, entryPoints: ['node/overlay/libp2p.ts'], outfile: 'dist/node/overlay/libp2p.js' })
