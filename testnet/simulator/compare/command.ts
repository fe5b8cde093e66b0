/** `peerbatch simulate compare` */
import { writeFile } from 'node:fs/promises'
import { basename } from 'node:path'
import { note, print, printJson, table } from '../../../node/app/cli/output.ts'
import { ActionError, errorMessage } from '../../../node/base/errors.ts'
import { countSkipped, readSwf } from '../../traces/swf.ts'
import { describeWorkload, inSeconds } from '../trace/figures.ts'
import { checkOutputFile, type FederationFlags, federationOf } from '../trace/options.ts'
import { type Comparison, compare, ratioToCentralQueue } from './comparison.ts'
import { headline, remarks, resultRows } from './findings.ts'
import type { OnReplayed } from './replay-all.ts'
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
  const comparison = await compare(trace, federationOf(options), options.seeds, showProgress)

  // Printed first, so that a full disk does not cost the figures as well.
  if (options.json) printJson(asJson(comparison, options))
  else print(asText(comparison))
  if (options.html) await writeReport(options.html, renderReport(comparison, basename(file)))
}

const showProgress: OnReplayed = ({ scenario, policy, seed }, { metrics }, done, total) => {
  note(`[${done}/${total}] ${scenario}, ${policy}, seed ${seed}: mean wait ${inSeconds(metrics.meanWaitSeconds)}`)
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
    ratioToCentralQueue: ratioToCentralQueue(comparison, result),
    meanWaitSecondsBySeed: result.meanWaitSecondsBySeed,
    sites: result.sites,
  }))
  const counts = { jobs: jobs.length, skipped: countSkipped(skipped), skippedByCause: skipped }
  return { sites, seeds, queue, staleSeconds: stale, ...counts, results }
}

async function writeReport(path: string, page: string): Promise<void> {
  try {
    await writeFile(path, page)
  } catch (error) {
    throw new ActionError(`cannot write the report to ${path}: ${errorMessage(error)}`)
  }
  note(`The report is in ${path}`)
}
