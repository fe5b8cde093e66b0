/** `peerbatch simulate trace` */
import { note, print, printJson, table } from '../../../node/app/cli/output.ts'
import { countSkipped, readSwf, type TraceJob, toTheMillisecond } from '../../traces/swf.ts'
import { amount, describeWorkload, figure, inSeconds, percent } from './figures.ts'
import { type Metrics, measure } from './metrics.ts'
import { type FederationFlags, federationOf } from './options.ts'
import { checkOutputFile, writeOutputFile } from './output-file.ts'
import { type ReplayOptions, replay, type Schedule } from './replay.ts'
import { bySite, describeChange, type SiteFigures } from './site-figures.ts'

interface Options extends FederationFlags, Pick<ReplayOptions, 'scenario' | 'policy' | 'seed'> {
  schedule?: string
  json?: boolean
}

export async function run(file: string, options: Options): Promise<void> {
  const { scenario, policy, seed, sites, queue, stale } = options
  if (options.schedule) checkOutputFile('--schedule', options.schedule, file)
  const { jobs, skipped } = await readSwf(file, sites)
  const replayed = { ...federationOf(options), scenario, policy, seed }
  const result = replay(jobs, replayed)
  const metrics = measure(jobs, sites, result)
  if (options.schedule) await writeOutputFile('schedule', options.schedule, csvRows(jobs, result.schedule))
  const isShared = scenario !== 'ind' && sites.length > 1
  const federated = bySite(jobs, sites, result.schedule)
  const alone = isShared ? bySite(jobs, sites, replay(jobs, { ...replayed, scenario: 'ind' }).schedule) : federated

  if (options.json) {
    const settings = { scenario, policy, seed, sites, queue, staleSeconds: stale }
    const counts = { jobs: jobs.length, skipped: countSkipped(skipped), skippedByCause: skipped }
    const eachSite = federated.map((figures, at) => ({
      ...figures,
      aloneMeanWaitSeconds: alone[at]?.meanWaitSeconds,
      aloneMaxWaitSeconds: alone[at]?.maxWaitSeconds,
    }))
    printJson({ ...settings, ...counts, ...metrics, messages: result.messages, bySite: eachSite })
  } else {
    print(describeWorkload(jobs.length, skipped, sites))
    print(`scenario ${scenario}, policy ${policy}, seed ${seed}\n`)
    print(describe(metrics))
    if (isShared) print(`\n${describeSites(sites, alone, federated)}\n\n${describeChange(alone, federated)}`)
  }
  if (metrics.completed < jobs.length) {
    const cause = scenario === 'ind' ? ': without sharing, a job cannot be wider than its home' : ''
    note(`The figures leave out ${amount(jobs.length - metrics.completed, 'job')} that never ran${cause}.`)
  }
  const stranded = isShared ? jobs.filter(({ cpus, home }) => cpus > (sites[home] ?? 0)).length : 0
  if (stranded > 0) note(`The waits alone leave out ${amount(stranded, 'job')} too wide for the home site.`)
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
    ['run away from home', percent(metrics.shareAway)],
    [
      'messages a job',
      `${figure(metrics.messagesPerJob, 1)} to negotiate, ${figure(metrics.allMessagesPerJob, 1)} in all`,
    ],
  ])
}

function describeSites(sites: number[], alone: SiteFigures[], federated: SiteFigures[]): string {
  const rows = federated.map((site, at) => [
    at + 1,
    figure(sites[at] ?? Number.NaN),
    inSeconds(alone[at]?.meanWaitSeconds ?? Number.NaN),
    inSeconds(site.meanWaitSeconds),
    inSeconds(alone[at]?.maxWaitSeconds ?? Number.NaN),
    inSeconds(site.maxWaitSeconds),
    figure(site.lentCpuHours, 1),
    figure(site.borrowedCpuHours, 1),
  ])
  const waits = ['MEAN WAIT ALONE', 'FEDERATED', 'LONGEST ALONE', 'FEDERATED']
  return table([['SITE', 'CPUS', ...waits, 'CPU-HOURS LENT', 'BORROWED'], ...rows])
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
