/**
 * The report's charts, as inline SVG. Positions across are percentages, so a chart takes the width of any screen or
 * page while its text keeps its size.
 */
import { scaleLinear, scaleLog } from 'd3-scale'
import { line } from 'd3-shape'
import { html, type Markup } from './markup.ts'

/** A class of the style sheet. Each has a colour, and a shade or dash that survives printing in grey. */
export type Tone = 'alone' | 'federated' | 'other' | 'yardstick' | 'lent' | 'borrowed'

export interface Series {
  name: string
  tone: Tone
}

export interface BarGroup {
  label: string
  detail: string
  bars: (Series & { value: number })[]
}

export interface Curve extends Series {
  points: [seconds: number, share: number][]
}

const BAR_PX = 14
const BAR_PITCH_PX = 17
/** The rest of the width is for the longest bar's figure. */
const LONGEST_BAR_PERCENT = 66
/** Just enough to show its colour. */
const SHORTEST_BAR_PERCENT = 0.7

/** Bars on one linear scale from zero. Each carries its figure, so the chart needs no axis. */
export function barChart(groups: BarGroup[], format: (value: number) => string): Markup {
  const values = groups.flatMap(({ bars }) => bars.map(({ value }) => value || 0))
  const width = scaleLinear([0, Math.max(...values) || 1], [0, LONGEST_BAR_PERCENT])
  const rows = groups.map(({ label, detail, bars }) => {
    const shapes = bars.map(({ tone, value }, at) => {
      const end = percentage(value > 0 ? Math.max(width(value), SHORTEST_BAR_PERCENT) : 0)
      return html`<rect class="${tone}" y="${at * BAR_PITCH_PX}" width="${end}" height="${BAR_PX}"/>
<text x="${end}" dx="5" y="${at * BAR_PITCH_PX + BAR_PX - 2}">${format(value)}</text>`
    })
    const spoken = bars.map(({ name, value }) => `${name}: ${format(value)}`).join(', ')
    return html`<div class="bars"><div>${label} <small>${detail}</small></div>
<svg role="img" aria-label="${spoken}" height="${bars.length * BAR_PITCH_PX}">${shapes}</svg></div>`
  })
  return html`${rows}`
}

const PLOT_PX = 220
const TIME_TICKS = { '1 s': 1, '1 min': 60, '10 min': 600, '1 h': 3_600, '1 day': 86_400, '30 days': 2_592_000 }

/** Shares of jobs against a logarithmic time. Every curve has the same times, from one second up. */
export function waitChart(curves: Curve[], description: string): Markup {
  const points = curves.flatMap((curve) => curve.points)
  const longest = Math.max(...points.map(([seconds]) => seconds))
  const x = scaleLog([1, longest], [0, 100])
  const y = scaleLinear([0, Math.max(...points.map(([, share]) => share), 0.05)], [PLOT_PX, 0]).nice(5)
  const path = line(
    ([seconds]) => x(seconds),
    ([, share]) => y(share),
  ).digits(2)

  const shareTicks = y.ticks(5).map((share) => {
    const at = y(share).toFixed(1)
    return html`<line class="grid" x2="100%" y1="${at}" y2="${at}"/>
<text x="-6" y="${at}" dy="4" text-anchor="end">${y.tickFormat(5, '%')(share)}</text>`
  })
  const timeTicks = Object.entries(TIME_TICKS)
    .filter(([, seconds]) => seconds <= longest)
    .map(([label, seconds]) => {
      const at = percentage(x(seconds))
      return html`<line class="grid" x1="${at}" x2="${at}" y2="${PLOT_PX + 4}"/>
<text x="${at}" y="${PLOT_PX + 18}" text-anchor="middle">${label}</text>`
    })
  const paths = curves.map((curve) => html`<path class="${curve.tone}" d="${path(curve.points) ?? ''}"/>`)
  return html`<div class="plot"><svg role="img" aria-label="${description}" height="${PLOT_PX + 24}">
${shareTicks}${timeTicks}
<svg height="${PLOT_PX}" viewBox="0 0 100 ${PLOT_PX}" preserveAspectRatio="none">${paths}</svg></svg></div>`
}

export function legend(series: Series[], mark: 'bar' | 'curve'): Markup {
  const keys = series.map(({ name, tone }) => {
    const shape =
      mark === 'bar' ? html`<rect class="${tone}" width="24" height="12"/>` : html`<path class="${tone}" d="M0,6H24"/>`
    return html`<span><svg aria-hidden="true" height="12">${shape}</svg> ${name}</span>`
  })
  return html`<p class="legend">${keys}</p>`
}

function percentage(value: number): string {
  return `${value.toFixed(2)}%`
}
