/** `peerbatch simulate compare` */
import { basename } from 'node:path'
import { note, print, printJson, table } from '../../../node/app/cli/output.ts'
import { countSkipped, readSwf } from '../../traces/swf.ts'
import { describeWorkload } from '../trace/figures.ts'
import { type FederationFlags, federationOf } from '../trace/options.ts'
import { checkOutputFile, writeOutputFile } from '../trace/output-file.ts'
import { type Comparison, compare, ratioTo } from './comparison.ts'
import { headline, remarks, resultRows } from './findings.ts'
import { renderReport } from './report.ts'

interface Options extends FederationFlags {
  seeds: number[]
  html?: string
  json?: boolean
}

export async function run(file: string, options: Options): Promise<void> {
  if (options.html) checkOutputFile('--html', options.html, file)
  const trace = await readSwf(file, options.sites)
  note(`Replaying ${describeWorkload(trace.jobs.length, trace.skipped, options.sites)}`)
  const comparison = await compare(trace, federationOf(options), options.seeds)

  // Printed first, so that a full disk does not cost the figures as well.
  if (options.json) printJson(asJson(comparison, options))
  else print(asText(comparison))
  if (!options.html) return
  await writeOutputFile('report', options.html, [renderReport(comparison, basename(file))])
  note(`The report is in ${options.html}`)
}

function asText(comparison: Comparison): string {
  const [titles = [], ...rows] = resultRows(comparison)
  const figures = table([titles.map((title) => title.toUpperCase()), ...rows])
  return [figures, '', headline(comparison), ...remarks(comparison)].join('\n')
}

function asJson(comparison: Comparison, { sites, seeds, queue, stale }: Options): object {
  const { jobs, skipped } = comparison
  const results = comparison.results.map((result) => ({
    scenario: result.scenario,
    policy: result.policy,
    ...result.metrics,
    ratioToYardstick: ratioTo('central-home', comparison, result),
    ratioToCentralQueue: ratioTo('central-queue', comparison, result),
    meanWaitSecondsBySeed: result.meanWaitSecondsBySeed,
    sites: result.sites,
  }))
  const counts = { jobs: jobs.length, skipped: countSkipped(skipped), skippedByCause: skipped }
  return { sites, seeds, queue, staleSeconds: stale, ...counts, results }
}
