/** A comparison as one HTML page for a site's administrator. It has no script and loads nothing, so it can be mailed. */
import { printable } from '../../../node/app/wording/text.ts'
import { formatDuration } from '../../../protocols/units.ts'
import { amount, describeWorkload, figure } from '../trace/figures.ts'
import { type BarGroup, barChart, type Curve, legend, type Series, type Tone, waitChart } from './charts.ts'
import { type Comparison, type Result, resultOf, type Scenario } from './comparison.ts'
import { headline, remarks, resultRows } from './findings.ts'
import { html, type Markup } from './markup.ts'
import { STYLE } from './style.ts'
import { WAIT_STEPS_SECONDS } from './summary.ts'

const SCENARIO_NAMES: Record<Scenario, string> = {
  ind: 'Each site alone',
  cen: 'A central dispatcher',
  'dec-g': 'Federated, asking every site',
  'dec-p': 'Federated, asking six sites',
  'central-home': 'One queue, home first',
  'central-queue': 'One queue, tightest fit',
}

const ALONE: Series = { name: 'alone', tone: 'alone' }
const FEDERATED: Series = { name: 'federated', tone: 'federated' }
const LENT: Series = { name: 'lent', tone: 'lent' }
const BORROWED: Series = { name: 'borrowed', tone: 'borrowed' }

const SHORTEST_TIME_AXIS_SECONDS = 4_000

export function renderReport(comparison: Comparison, logName: string): string {
  const { jobs, skipped, federation } = comparison
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>What joining would gain: ${printable(logName)}</title>
${STYLE}
</head>
<body>
<p class="aside">${printable(logName)}: ${describeWorkload(jobs.length, skipped, federation.sites)}</p>
<h1>${headline(comparison)}</h1>
<p>${remarks(comparison)}</p>
${meanWaits(comparison)}
${waitDistribution(comparison)}
<div class="sites">${siteWaits(comparison)}${siteExchanges(comparison)}</div>
${allFigures(comparison)}
${method(comparison)}
</body>
</html>
`.source
}

function meanWaits({ results }: Comparison): Markup {
  const groups = results.map((result) => ({
    label: SCENARIO_NAMES[result.scenario],
    detail: detailOf(result),
    bars: [{ name: 'mean wait', tone: toneOf(result), value: result.metrics.meanWaitSeconds }],
  }))
  return html`<section class="whole"><h2>Mean wait by scenario</h2>
<p class="aside">From submission to start. Shorter is better.</p>
${barChart(groups, duration)}</section>`
}

function detailOf(result: Result): string {
  const role = toneOf(result) === 'federated' ? ': what real nodes do' : ''
  if (toneOf(result) === 'yardstick') return `${result.scenario}, the yardstick`
  return result.policy ? `${result.scenario}, ${result.policy}${role}` : result.scenario
}

function toneOf({ scenario, policy }: Result): Tone {
  if (scenario === 'ind') return 'alone'
  if (scenario === 'central-home') return 'yardstick'
  return scenario === 'dec-p' && policy === 'default' ? 'federated' : 'other'
}

function waitDistribution(comparison: Comparison): Markup {
  const published = comparison.results.filter(({ scenario, policy }) => scenario === 'dec-p' && policy === 'paper')
  const shown: [string, Result][] = [
    [ALONE.name, resultOf(comparison, 'ind')],
    ...published.map((result): [string, Result] => ['federated, paper policy', result]),
    [FEDERATED.name, resultOf(comparison, 'dec-p')],
    ['one all-knowing queue', resultOf(comparison, 'central-home')],
  ]
  const longest = Math.max(SHORTEST_TIME_AXIS_SECONDS, ...shown.map(([, { metrics }]) => metrics.maxWaitSeconds || 0))
  const steps = WAIT_STEPS_SECONDS.filter((seconds) => seconds <= longest)
  const curves = shown.map(
    ([name, result]): Curve => ({
      name,
      tone: toneOf(result),
      points: steps.map((seconds, at) => [seconds, result.waitedLonger[at] ?? 0]),
    }),
  )
  const description = 'The share of jobs that waited longer than each time. Lower is better.'
  return html`<section class="whole"><h2>How many jobs wait, and how long</h2>
<p class="aside">${description}</p>
${legend(curves, 'curve')}${waitChart(curves, description)}</section>`
}

function siteWaits(comparison: Comparison): Markup {
  const [alone, federated] = [resultOf(comparison, 'ind'), resultOf(comparison, 'dec-p')]
  const groups = siteGroups(comparison, (site) => [
    { ...ALONE, value: alone.sites[site]?.meanWaitSeconds ?? Number.NaN },
    { ...FEDERATED, value: federated.sites[site]?.meanWaitSeconds ?? Number.NaN },
  ])
  return html`<section><h2>Each site's mean wait</h2>
<p class="aside">Of its own jobs, wherever they ran.</p>
${legend([ALONE, FEDERATED], 'bar')}${barChart(groups, duration)}</section>`
}

function siteExchanges(comparison: Comparison): Markup {
  const { sites } = resultOf(comparison, 'dec-p')
  const groups = siteGroups(comparison, (site) => [
    { ...LENT, value: sites[site]?.lentCpuHours ?? 0 },
    { ...BORROWED, value: sites[site]?.borrowedCpuHours ?? 0 },
  ])
  return html`<section><h2>CPU-hours lent and borrowed</h2>
<p class="aside">What each site gave and got.</p>
${legend([LENT, BORROWED], 'bar')}${barChart(groups, (hours) => figure(hours, hours < 100 ? 1 : 0))}</section>`
}

function siteGroups({ federation }: Comparison, barsOf: (site: number) => BarGroup['bars']): BarGroup[] {
  return federation.sites.map((cpus, at) => ({
    label: `Site ${at + 1}`,
    detail: amount(cpus, 'CPU'),
    bars: barsOf(at),
  }))
}

function allFigures(comparison: Comparison): Markup {
  const [titles = [], ...rows] = resultRows(comparison)
  return html`<section class="whole"><h2>All the figures</h2>
<p class="aside">Response is wait plus run time. Slowdown is response over run time, counting a run as 10 s at least.
Messages are those that place and move work.</p>
<div class="scrolls" tabindex="0"><table>
<thead><tr>${titles.map((title) => html`<th scope="col">${title}</th>`)}</tr></thead>
<tbody>${rows.map((row) => html`<tr>${row.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</tbody>
</table></div></section>`
}

function method(comparison: Comparison): Markup {
  const { backfill, staleSeconds } = comparison.federation
  const queue = backfill ? 'with EASY backfilling' : 'that starts jobs strictly in order'
  const delay = staleSeconds > 0 ? `${formatDuration(staleSeconds)} late` : 'at once'
  return html`<section class="whole"><h2>Method</h2>
<p>The log was replayed in virtual time through the scheduling code that peerbatch's nodes run. Each job arrives at its
home site when the log says, and runs as long as it did, up to its time limit. The scheduler sees the limit, never the
run time. The home is the log's partition field; jobs without one are dealt to the sites in turn. Each site is one pool
of CPUs ${queue}. A site learns of a job's end ${delay}, and a message takes 50 ms. ${seedSpread(comparison)}</p>
<p>The <i>paper</i> policy is the CASA algorithm as published, and <i>default</i> is peerbatch's own. The central
dispatcher sends each job to the tightest site that can start it, else to the least backlog. The all-knowing queue holds
every job until some site can start it, which independent sites could not do. As the yardstick, it starts a job at its
home if it fits there; in its other form it always picks the tightest fit.</p>
<p>The replay assumes that all CPUs are equally fast, that every site lends all of them, that any job can run at any
site that is large enough, and that moving files takes no time. Where that is not so, expect a smaller gain.</p>
</section>`
}

function seedSpread(comparison: Comparison): string {
  const { seeds } = comparison
  if (seeds.length === 1) return `Random choices follow seed ${seeds[0]}.`
  const waits = resultOf(comparison, 'dec-p').meanWaitSecondsBySeed
  const range = `from ${duration(Math.min(...waits))} to ${duration(Math.max(...waits))}`
  return `Federated figures are means over ${seeds.length} seeds, among which the mean wait ranged ${range}.`
}

function duration(seconds: number): string {
  return Number.isNaN(seconds) ? 'no job ran' : formatDuration(seconds)
}
