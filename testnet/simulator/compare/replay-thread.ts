/** A worker thread: holds one copy of the jobs, and answers each set of options with the summary of its replay. */
import { parentPort, workerData } from 'node:worker_threads'
import type { TraceJob } from '../../traces/swf.ts'
import { type ReplayOptions, replay } from '../trace/replay.ts'
import { summarize } from './summary.ts'

const jobs: TraceJob[] = workerData

parentPort?.on('message', (options: ReplayOptions) => {
  parentPort?.postMessage(summarize(jobs, options.sites, replay(jobs, options)))
})
