/** A comparison in words and as a table, the same in the terminal and in the report. Bad news is told as plainly. */
import { formatDuration } from '../../../protocols/units.ts'
import { amount, figure, inSeconds, percent } from '../trace/figures.ts'
import { type Comparison, ratioToCentralQueue, resultOf } from './comparison.ts'

/** Negotiating delays every job by a few messages, which is no loss that anyone would notice. */
const NOTICEABLE_SECONDS = 1

export function headline(comparison: Comparison): string {
  if (comparison.federation.sites.length === 1) return 'One site has nobody to share with: add its partners to --sites.'
  const alone = resultOf(comparison, 'ind').metrics.meanWaitSeconds
  const federated = resultOf(comparison, 'dec-p').metrics.meanWaitSeconds
  if (Number.isNaN(alone)) return `No job fits its home; in a federation the mean wait is ${formatDuration(federated)}.`
  const change = `from ${formatDuration(alone)} to ${formatDuration(federated)}`
  if (federated > alone + NOTICEABLE_SECONDS) return `Joining would raise the mean wait ${change}.`
  if (federated > alone - NOTICEABLE_SECONDS) return `Joining would leave the mean wait at ${formatDuration(alone)}.`
  const cutPercent = Math.floor(1000 * (1 - federated / alone)) / 10
  return `Joining would cut the mean wait by ${cutPercent}%, ${change}.`
}

/** What the headline's one mean hides. */
export function remarks(comparison: Comparison): string[] {
  if (comparison.federation.sites.length === 1) return []
  const [alone, federated] = [resultOf(comparison, 'ind'), resultOf(comparison, 'dec-p')]
  const yardstick = formatDuration(resultOf(comparison, 'central-queue').metrics.meanWaitSeconds)
  const sentences = [`With one all-knowing central queue it would be ${yardstick}.`]

  const gains = alone.sites.map((site, at) => site.meanWaitSeconds - (federated.sites[at]?.meanWaitSeconds ?? 0))
  const better = gains.filter((gain) => gain > NOTICEABLE_SECONDS).length
  const worse = gains.filter((gain) => gain < -NOTICEABLE_SECONDS).length
  sentences.push(`Waits would fall at ${better} of the ${gains.length} sites and rise at ${worse || 'none'}.`)

  const stranded = comparison.jobs.length - alone.metrics.completed
  if (stranded > 0) {
    sentences.push(`The figures without sharing leave out ${amount(stranded, 'job')} too wide for the home site.`)
  }
  return sentences
}

/** The first row holds the titles. */
export function resultRows(comparison: Comparison): string[][] {
  const titles = ['scenario', 'policy', 'mean wait', '× central', 'p95 wait', 'response', 'slowdown', 'utilization']
  const rows = comparison.results.map((result) => [
    result.scenario,
    result.policy ?? '-',
    inSeconds(result.metrics.meanWaitSeconds),
    figure(ratioToCentralQueue(comparison, result), 2),
    inSeconds(result.metrics.p95WaitSeconds),
    inSeconds(result.metrics.meanResponseSeconds),
    figure(result.metrics.meanBoundedSlowdown, 2),
    percent(result.metrics.utilization),
    figure(result.metrics.messagesPerJob, 1),
  ])
  return [[...titles, 'messages/job'], ...rows]
}
