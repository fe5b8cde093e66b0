/** When and where a job's tasks ran: a band for each site, a bar for each attempt, an arrow for each move. */
import { scaleTime } from 'd3-scale'
import type { JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import type { JobStatus, Result } from '../../../../../protocols/rpc.ts'
import { describeDuration, STATES_DONE_FIRST, taskName } from '../../../wording/status.ts'
import { linkToTask } from '../address.ts'
import { many, nowIso, shortened, shortTime, whole } from '../format.ts'
import { intoLanes, type Span } from '../lanes.ts'
import { type OfJob, useLive } from '../polling.ts'
import { Awaited, Empty, Panel } from '../widgets/panel.tsx'
import { Badge } from '../widgets/states.tsx'

type Data = Result<'job.timeline'>
type Run = Data['runs'][number] & Span

/** In pixels. Across, everything is in percent, so the chart fits any width and its text keeps its size. */
const SIZE = { label: 20, lane: 12, tallestBand: 96, gap: 8, axis: 18 }
/** A bar below this width in percent, or among more lanes, would vanish under its outline. */
const OUTLINED = { leastWidth: 0.6, mostLanes: 24 }
/** In percent. A short run must still show once its job has waited for days. */
const LEAST_WIDTH = 0.3
const STOPS = { slice: 'its slice ended', moved: 'its site moved it', lost: 'its site fell silent' }
const DAY_MS = 86_400_000

interface Band {
  site: string
  lanes: Run[][]
  top: number
  height: number
}

export function Timeline({ job, everyMs }: OfJob): JSX.Element {
  const live = useLive('job.timeline', { jobId: job.jobId }, everyMs)
  const { data } = live
  // Of everything on the page only this is large, so it is drawn only when its own answer comes, or the job's end changes.
  const chart = useMemo(() => data && <Chart job={job} {...data} />, [data, job.endedAt])
  return (
    <Panel title="Timeline" tools={data && <Key {...data} />}>
      {chart ?? <Awaited live={live} />}
    </Panel>
  )
}

function Key({ runs, moves, oneTaskIn }: Data): JSX.Element {
  return (
    <p class="key">
      {oneTaskIn > 1 && <span>1 task in {whole(oneTaskIn)} is drawn</span>}
      {STATES_DONE_FIRST.filter((state) => runs.some((run) => run.state === state && !run.stopped)).map((state) => (
        <Badge key={state} state={state} />
      ))}
      {runs.some((run) => run.stopped) && <span class="badge stopped">cut short by its site</span>}
      {moves.length > 0 && <span class="badge moved">moved while queued</span>}
    </p>
  )
}

function Chart({ job, runs, moves }: Data & { job: JobStatus }): JSX.Element {
  if (runs.length + moves.length === 0)
    return <Empty>No task has {job.endedAt ? 'run in this job' : 'started yet'}.</Empty>
  const nowMs = Date.now()
  const spans = runs.map((run) => {
    const fromMs = Date.parse(run.startedAt)
    return { ...run, fromMs, toMs: Math.max(fromMs, run.endedAt ? Date.parse(run.endedAt) : nowMs) }
  })
  const bands = bandsOf(spans, moves)
  const bottom = Math.max(...bands.map(({ top, height }) => top + height)) + SIZE.gap
  const startMs = Date.parse(job.submittedAt)
  const endMs = Math.max(job.endedAt ? Date.parse(job.endedAt) : nowMs, ...spans.map((span) => span.toMs))
  const scale = scaleTime([startMs, endMs], [0, 100])
  const x = (time: number | Date): string => `${scale(time)}%`
  const middleOf = (site: string): number => {
    const { top, height } = bands.find((band) => band.site === site) as Band
    return top + height / 2
  }
  const widthOf = ({ fromMs, toMs }: Span): number => Math.max(LEAST_WIDTH, scale(toMs) - scale(fromMs))
  const isNarrow = innerWidth < 700
  const dueMs = Date.parse(job.deadlineAt ?? '')
  const summary = `${many(runs.length, 'attempt')} at ${many(bands.length, 'site')}, and ${many(moves.length, 'move')}`

  return (
    <div class="timeline">
      <svg height={bottom + SIZE.axis} role="img" aria-label={summary}>
        <marker id="arrow" viewBox="0 0 6 6" refX="5" refY="3" markerWidth="5" markerHeight="5" orient="auto">
          <path d="M0 0 6 3 0 6z" />
        </marker>
        {ticksOf(scale.ticks(isNarrow ? 2 : 8), scale, isNarrow).map(({ time, label }) => (
          <g key={label} class="tick">
            <line x1={x(time)} x2={x(time)} y1={0} y2={bottom} />
            <text x={x(time)} y={bottom + SIZE.axis - 5}>
              {label}
            </text>
          </g>
        ))}
        {bands.map(({ site, lanes, top, height }) => (
          <g key={site}>
            <text class="site" y={top - 6}>
              {shortened(site, isNarrow ? 40 : 80)}
            </text>
            <rect class="band" y={top} width="100%" height={height} />
            {lanes.flatMap((lane, at) =>
              lane.map((run) => (
                <a key={`${taskName(run)} ${run.fromMs}`} href={linkToTask(job.jobId, run)} tabindex={-1}>
                  <title>{describeRun(run)}</title>
                  <rect
                    class={`run ${run.stopped ? 'stopped' : run.state}${widthOf(run) < OUTLINED.leastWidth || lanes.length > OUTLINED.mostLanes ? ' slight' : ''}`}
                    x={x(run.fromMs)}
                    width={`${widthOf(run)}%`}
                    y={top + (at * height) / lanes.length}
                    height={height / lanes.length}
                  />
                </a>
              )),
            )}
          </g>
        ))}
        {moves.map(({ at, from, to, tasks }, position) => (
          <g key={position} class="move">
            <title>{`${shortTime(at)}: ${many(tasks, 'task')} moved from ${from} to ${to}`}</title>
            <circle cx={x(Date.parse(at))} cy={middleOf(from)} r={2.5} />
            <line x1={x(Date.parse(at))} x2={x(Date.parse(at))} y1={middleOf(from)} y2={middleOf(to)} />
          </g>
        ))}
        {dueMs < endMs && (
          <g class="deadline">
            <line x1={x(dueMs)} x2={x(dueMs)} y1={0} y2={bottom} />
            <text x={x(dueMs)} dx={-4} y={SIZE.label - 6}>
              deadline
            </text>
          </g>
        )}
      </svg>
    </div>
  )
}

function bandsOf(runs: Run[], moves: Data['moves']): Band[] {
  const sites = new Set([...runs.map((run) => run.site), ...moves.flatMap(({ from, to }) => [from, to])])
  let end = 0
  return [...sites]
    .sort((a, b) => a.localeCompare(b, 'en', { numeric: true }))
    .map((site) => {
      const lanes = intoLanes(runs.filter((run) => run.site === site))
      const height = Math.min(SIZE.lane * Math.max(1, lanes.length), SIZE.tallestBand)
      const top = end + SIZE.label
      end = top + height + SIZE.gap
      return { site, lanes, top, height }
    })
}

/** Labels are as exact as the ticks are close. Those that would stick out of the chart are left out. */
function ticksOf(times: Date[], percentOf: (time: Date) => number, isNarrow: boolean): { time: Date; label: string }[] {
  const apartMs = Number(times[1]) - Number(times[0]) || DAY_MS
  const needs = (unitMs: number): boolean =>
    times.some((time) => (+time - 60_000 * time.getTimezoneOffset()) % unitMs > 0)
  const clock = needs(DAY_MS) ? '2-digit' : undefined
  const format = new Intl.DateTimeFormat('en-GB', {
    ...(apartMs * times.length >= DAY_MS && !needs(60_000) && { day: 'numeric', month: 'short' }),
    hour: clock,
    minute: clock,
    second: needs(60_000) ? '2-digit' : undefined,
    fractionalSecondDigits: needs(100) ? 3 : needs(1_000) ? 1 : undefined,
  })
  const margin = isNarrow ? 10 : 4
  const inside = times.filter((time) => percentOf(time) > margin && percentOf(time) < 100 - margin)
  // The scale gives about as many ticks as it is asked for, and at times twice that.
  const step = Math.ceil(inside.length / (isNarrow ? 3 : 12))
  return inside.filter((_, at) => at % step === 0).map((time) => ({ time, label: format.format(time) }))
}

function describeRun(run: Run): string {
  const time = describeDuration(run.startedAt, run.endedAt ?? nowIso())
  return `Task ${taskName(run)}: ${run.stopped ? STOPS[run.stopped] : run.state} ${run.endedAt ? 'after' : 'for'} ${time}`
}
