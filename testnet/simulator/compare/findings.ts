/** A comparison in words and as a table, the same in the terminal and in the report. Bad news is told as plainly. */
import { formatDuration } from '../../../protocols/units.ts'
import { amount, figure, inSeconds, percent } from '../trace/figures.ts'
import { describeChange, isNoticeable } from '../trace/site-figures.ts'
import { type Comparison, ratioTo, resultOf } from './comparison.ts'

export function headline(comparison: Comparison): string {
  if (comparison.federation.sites.length === 1) return 'One site has nobody to share with: add its partners to --sites.'
  const alone = resultOf(comparison, 'ind').metrics.meanWaitSeconds
  const federated = resultOf(comparison, 'dec-p').metrics.meanWaitSeconds
  if (Number.isNaN(alone)) return `No job fits its home; in a federation the mean wait is ${formatDuration(federated)}.`
  const change = `from ${formatDuration(alone)} to ${formatDuration(federated)}`
  if (isNoticeable(federated - alone)) return `Joining would raise the mean wait ${change}.`
  if (!isNoticeable(alone - federated)) return `Joining would leave the mean wait at ${formatDuration(alone)}.`
  const cutPercent = Math.floor(1000 * (1 - federated / alone)) / 10
  return `Joining would cut the mean wait by ${cutPercent}%, ${change}.`
}

/** What the headline's one mean hides. */
export function remarks(comparison: Comparison): string[] {
  if (comparison.federation.sites.length === 1) return []
  const [alone, federated] = [resultOf(comparison, 'ind'), resultOf(comparison, 'dec-p')]
  const yardstick = formatDuration(resultOf(comparison, 'central-home').metrics.meanWaitSeconds)
  const sentences = [`With one all-knowing central queue it would be ${yardstick}.`]
  sentences.push(describeChange(alone.sites, federated.sites))

  const stranded = comparison.jobs.length - alone.metrics.completed
  if (stranded > 0) {
    sentences.push(`The figures without sharing leave out ${amount(stranded, 'job')} too wide for the home site.`)
  }
  return sentences
}

/** The first row holds the titles. */
export function resultRows(comparison: Comparison): string[][] {
  const titles = ['scenario', 'policy', 'mean wait', '× yardstick', 'p95 wait', 'longest wait', 'response', 'slowdown']
  const rows = comparison.results.map((result) => [
    result.scenario,
    result.policy ?? '-',
    inSeconds(result.metrics.meanWaitSeconds),
    figure(ratioTo('central-home', comparison, result), 2),
    inSeconds(result.metrics.p95WaitSeconds),
    inSeconds(result.metrics.maxWaitSeconds),
    inSeconds(result.metrics.meanResponseSeconds),
    figure(result.metrics.meanBoundedSlowdown, 2),
    percent(result.metrics.utilization),
    percent(result.metrics.shareAway),
    figure(result.metrics.messagesPerJob, 1),
  ])
  return [[...titles, 'utilization', 'away', 'messages/job'], ...rows]
}
