/** The entry of the worker bundle: `node worker.mjs DIR`. */
import '../../base/polyfill.ts'
import { runInstance } from '../instance/instance-agent.ts'
import { awaitSpotNotice } from './spot-notice.ts'

/** Filled in by scripts/bundle-worker.js. */
declare const WORKER_SOURCE: string

await runInstance(process.argv[2] ?? '.', WORKER_SOURCE, awaitSpotNotice)
process.exit()
