/** Replays a workload log on the production core. Each job is submitted with its limit, and never with its run time. */
import type { JobId } from '../../../protocols/ids.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import type { PeerMessage } from '../../../protocols/peer.ts'
import type { Launch } from '../../../protocols/worker.ts'
import type { Settings } from '../../../src/context/settings.ts'
import { DEFAULT_CASA } from '../../../src/policy/casa/default-policy.ts'
import { PAPER_CASA } from '../../../src/policy/casa/paper-policy.ts'
import type { TraceJob } from '../../traces/swf.ts'
import { DEFAULT_JOB, DEFAULT_SETTINGS, HEALTHY_NETWORK } from '../defaults.ts'
import { World } from '../world.ts'
import { BestFit } from './best-fit.ts'
import { playYardstick } from './yardstick.ts'

export const SCENARIOS = ['ind', 'cen', 'dec-g', 'dec-p', 'central-home', 'central-queue'] as const

/** The published policy gets the period that it was measured with. */
const RESCHEDULE_MS = { default: DEFAULT_SETTINGS.rescheduleMs, paper: 60_000 }

export interface ReplayOptions {
  /** Each site's CPUs. */
  sites: number[]
  scenario: (typeof SCENARIOS)[number]
  policy: 'default' | 'paper'
  seed: number
  /** False for first come, first served. */
  backfill: boolean
  /** How late a federated node learns that a job has ended. Until then it offers, and starts, nothing in its place. */
  staleSeconds: number
}

/** Where and when each job ran, by its position in the trace. NaN for a job that never ran to its end. */
export interface Schedule {
  site: Int32Array
  startSeconds: Float64Array
}

export interface Replay {
  schedule: Schedule
  /** Between sites, by type. */
  messages: Record<string, number>
  /** Those that place and move work: request, inform, vacancy, accept, decline, assign, and reports that release or refuse. */
  negotiationMessages: number
}

export function replay(jobs: TraceJob[], options: ReplayOptions): Replay {
  const { scenario, sites } = options
  const schedule = { site: new Int32Array(jobs.length), startSeconds: new Float64Array(jobs.length).fill(NaN) }
  const result: Replay = { schedule, messages: {}, negotiationMessages: 0 }
  if (scenario === 'central-home') {
    playYardstick(jobs, sites, options.backfill, (position, site, startSeconds) => {
      schedule.site[position] = site
      schedule.startSeconds[position] = startSeconds
    })
    return result
  }
  const originSeconds = jobs[0]?.submitSeconds ?? 0
  const positionOf = ({ env }: Launch): number => Number(env.PEERBATCH_JOB_ID)
  const jobOf = (launch: Launch): TraceJob => jobs[positionOf(launch)] as TraceJob
  const isFederated = scenario === 'dec-g' || scenario === 'dec-p'
  const bestFit = scenario === 'cen' ? new BestFit(sites) : undefined

  const world: World = new World(
    options.seed,
    {
      behave: (_site, launch) => ({ runMs: jobOf(launch).runSeconds * 1000, outcome: { result: 'succeeded' } }),
      ...HEALTHY_NETWORK,
      endsSeenAfterMs: isFederated ? options.staleSeconds * 1000 : 0,
    },
    {
      onStart(site, launch, worker): void {
        const at = scenario === 'central-queue' ? Number(worker.id) : site.position
        schedule.site[positionOf(launch)] = at
        schedule.startSeconds[positionOf(launch)] = originSeconds + world.nowMs / 1000
        bestFit?.onStart(at, jobOf(launch))
      },
      onEnd: (site, launch) => bestFit?.onEnd(site.position, jobOf(launch)),
      onSend(_from, _to, message): void {
        result.messages[message.type] = (result.messages[message.type] ?? 0) + 1
        if (isNegotiation(message)) result.negotiationMessages++
      },
    },
  )
  const settings = settingsFor(options)
  // The central queue is the same backfilling rule, at one site that has every machine.
  const machines = scenario === 'central-queue' ? [sites] : sites.map((cpus) => [cpus])
  for (const sizes of machines) world.addSite({ settings, machines: sizes.map((cpus) => ({ cpus })) })
  if (isFederated) world.connectAll()

  for (const [position, job] of jobs.entries()) {
    world.run((job.submitSeconds - originSeconds) * 1000)
    const home = scenario === 'central-queue' ? 0 : (bestFit?.place(job) ?? job.home)
    // Alone, a site would keep a job that is too wide for it pending for ever.
    if (scenario === 'ind' && job.cpus > (sites[home] ?? 0)) continue
    world.sites[home]?.submit(String(position) as JobId, specOf(job), `user-${job.user}`)
  }
  world.run()
  return result
}

function settingsFor({ scenario, policy, backfill, sites }: ReplayOptions): Settings {
  // The others are plain queues, in order of arrival.
  const takesTurns = scenario.startsWith('dec')
  const casa = policy === 'paper' ? PAPER_CASA : { ...DEFAULT_CASA, takesTurns }
  return {
    ...DEFAULT_SETTINGS,
    casa: scenario === 'dec-g' ? { ...casa, sitesPerRound: sites.length } : casa,
    backfills: backfill,
    // Nothing fails here, so nothing needs to be checked on.
    lostAfterMs: Infinity,
    rescheduleMs: RESCHEDULE_MS[policy],
  }
}

function specOf({ program, cpus, limitSeconds }: TraceJob): JobSpec {
  return { ...DEFAULT_JOB, command: [`program-${program}`], resources: { cpus, timeSeconds: limitSeconds } }
}

function isNegotiation(message: PeerMessage): boolean {
  if (message.type !== 'report') return message.type !== 'check' && message.type !== 'settle'
  return message.attempts.some(
    (report) => report.phase === 'gone' || (report.phase === 'ended' && report.outcome.result === 'released'),
  )
}
