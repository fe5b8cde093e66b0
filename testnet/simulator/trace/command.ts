/** `peerbatch simulate trace` */
import { note, print, printJson, table } from '../../../node/app/cli/output.ts'
import { countSkipped, readSwf, type TraceJob, toTheMillisecond } from '../../traces/swf.ts'
import { amount, describeWorkload, figure, inSeconds, percent } from './figures.ts'
import { type Metrics, measure } from './metrics.ts'
import { type FederationFlags, federationOf } from './options.ts'
import { checkOutputFile, writeOutputFile } from './output-file.ts'
import { type ReplayOptions, replay, type Schedule } from './replay.ts'

interface Options extends FederationFlags, Pick<ReplayOptions, 'scenario' | 'policy' | 'seed'> {
  schedule?: string
  json?: boolean
}

export async function run(file: string, options: Options): Promise<void> {
  const { scenario, policy, seed, sites, queue, stale } = options
  if (options.schedule) checkOutputFile('--schedule', options.schedule, file)
  const { jobs, skipped } = await readSwf(file, sites)
  const result = replay(jobs, { ...federationOf(options), scenario, policy, seed })
  const metrics = measure(jobs, sites, result)
  if (options.schedule) await writeOutputFile('schedule', options.schedule, csvRows(jobs, result.schedule))

  if (options.json) {
    const settings = { scenario, policy, seed, sites, queue, staleSeconds: stale }
    const counts = { jobs: jobs.length, skipped: countSkipped(skipped), skippedByCause: skipped }
    printJson({ ...settings, ...counts, ...metrics, messages: result.messages })
  } else {
    print(describeWorkload(jobs.length, skipped, sites))
    print(`scenario ${scenario}, policy ${policy}, seed ${seed}\n`)
    print(describe(metrics))
  }
  if (metrics.completed < jobs.length) {
    const cause = scenario === 'ind' ? ': without sharing, a job cannot be wider than its home' : ''
    note(`The figures leave out ${amount(jobs.length - metrics.completed, 'job')} that never ran${cause}.`)
  }
}

function describe(metrics: Metrics): string {
  return table([
    ['completed', figure(metrics.completed)],
    ['mean wait', inSeconds(metrics.meanWaitSeconds)],
    ['median wait', inSeconds(metrics.p50WaitSeconds)],
    ['p90 wait', inSeconds(metrics.p90WaitSeconds)],
    ['p95 wait', inSeconds(metrics.p95WaitSeconds)],
    ['p99 wait', inSeconds(metrics.p99WaitSeconds)],
    ['longest wait', inSeconds(metrics.maxWaitSeconds)],
    ['mean response', inSeconds(metrics.meanResponseSeconds)],
    ['mean bounded slowdown', figure(metrics.meanBoundedSlowdown, 2)],
    ['utilization', percent(metrics.utilization)],
    [
      'messages a job',
      `${figure(metrics.messagesPerJob, 1)} to negotiate, ${figure(metrics.allMessagesPerJob, 1)} in all`,
    ],
  ])
}

/** A row for each job, in the log's own seconds and exact enough to recompute the metrics. */
function* csvRows(jobs: TraceJob[], schedule: Schedule): Generator<string> {
  const cell = (seconds: number): number | string => (Number.isNaN(seconds) ? '' : toTheMillisecond(seconds))
  yield 'id,home,site,cpus,submit,start,end\n'
  for (const [at, { id, home, cpus, submitSeconds, runSeconds }] of jobs.entries()) {
    const start = schedule.startSeconds[at] as number
    const site = Number.isNaN(start) ? '' : (schedule.site[at] as number) + 1
    const times = [submitSeconds, start, start + runSeconds].map(cell)
    yield `${[id, home + 1, site, cpus, ...times].join()}\n`
  }
}
