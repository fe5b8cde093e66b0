// The executable behind `peerbatch testnet`.
import { runBundled } from '../dist/node/base/bundle-loader.js'

await runBundled('testnet')
