/** The scenario file: a few sites, their other load, a cloud, and bags of tasks. docs/simulator.md shows one. */
import { z } from 'zod'
import { Usd } from '../../../protocols/cloud.ts'
import { Goal, SiteCapChanges, SiteCaps } from '../../../protocols/goals.ts'
import { SiteName } from '../../../protocols/ids.ts'
import { notation, SizeMiB } from '../../../protocols/notation.ts'
import { parseDuration } from '../../../protocols/units.ts'

const MOST = { sites: 1_000, cpus: 100_000, tasks: 100_000, changes: 100, seconds: 365 * 86_400 }

const Seconds = notation(parseDuration).pipe(z.number().max(MOST.seconds, 'expected at most a year'))
const Speed = z.number().min(0.001).max(1_000)

export const ScenarioSite = z
  .strictObject({
    name: SiteName,
    cpus: z.int().positive().max(MOST.cpus),
    speed: Speed.default(1),
    speedChanges: z
      .array(z.strictObject({ at: Seconds, speed: Speed }))
      .max(MOST.changes)
      .default([]),
    staging: Seconds.default(0),
    outside: z
      .strictObject({ cpus: z.int().positive(), from: Seconds.default(0), until: Seconds.optional() })
      .optional(),
  })
  .superRefine(({ cpus, outside }, context) => {
    const complain = (field: string, message: string): void =>
      context.addIssue({ code: 'custom', path: ['outside', field], message })
    if (outside && outside.cpus > cpus) complain('cpus', `the site has only ${cpus} CPUs`)
    if (outside?.until !== undefined && outside.until <= outside.from) complain('until', 'expected a time after `from`')
  })
export type ScenarioSite = z.infer<typeof ScenarioSite>

const TaskTime = Seconds.refine((seconds) => seconds > 0, 'expected a time above zero')

/** As `peerbatch update`. Both times count from the scenario's start. */
const Update = z.strictObject({
  at: Seconds,
  deadline: TaskTime.optional(),
  budgetUsd: Usd.optional(),
  goal: Goal.optional(),
  siteCaps: SiteCapChanges.optional(),
})

const Job = z.strictObject({
  at: Seconds.default(0),
  tasks: z.int().positive().max(MOST.tasks),
  /** Each has `tasks` tasks, and waits for all of the one before. */
  stages: z.int().positive().max(MOST.changes).default(1),
  taskTime: TaskTime,
  taskTimeDeviation: Seconds.default(0),
  /** Tasks have sizes, evenly spread by this part around their mean. */
  sizeSpread: z.number().min(0).max(0.99).default(0),
  cpus: z.int().positive().default(1),
  memory: SizeMiB.default(0),
  /** What its user tells the scheduler. */
  timeLimit: TaskTime.optional(),
  /** Its tasks take checkpoints this often, which costs them no time. */
  checkpointEvery: Seconds.pipe(z.number().min(1, 'expected at least 1s')).optional(),
  deadline: TaskTime.optional(),
  budgetUsd: Usd.default(0),
  goal: Goal.optional(),
  siteCaps: SiteCaps.optional(),
  updates: z.array(Update).max(MOST.changes).default([]),
})
export type ScenarioJob = z.infer<typeof Job>

const InstanceType = z.strictObject({
  name: z.string().min(1),
  cpus: z.int().positive().max(1_000),
  memory: SizeMiB,
  usdPerHour: z.number().positive(),
  spotUsdPerHour: z.number().positive().optional(),
  /** What the scheduler is told. */
  speed: Speed.default(1),
  /** What tasks really take there, if not their time divided by `speed`. */
  taskTime: TaskTime.optional(),
  taskTimeDeviation: Seconds.default(0),
})

const Cloud = z.strictObject({
  types: z.array(InstanceType).min(1).max(MOST.changes),
  billingPeriod: TaskTime.prefault('1s'),
  /** From launch until the worker joins. */
  boot: TaskTime.prefault('90s'),
  bootDeviation: Seconds.default(0),
  burstAfter: TaskTime.prefault('10m'),
  maxInstances: z.int().positive().max(MOST.sites).default(100),
  /** How long a spot instance lasts on average. The scheduler is not told, but gets two minutes' notice. */
  spotLife: TaskTime.optional(),
  /** The oldest instances die without notice. */
  losses: z
    .array(z.strictObject({ at: Seconds, instances: z.int().positive().default(1) }))
    .max(MOST.changes)
    .default([]),
})
export type ScenarioCloud = z.infer<typeof Cloud>

export const Scenario = z
  .strictObject({
    version: z.literal(1).default(1),
    description: z.string().optional(),
    /** The first is the jobs' home. */
    sites: z.array(ScenarioSite).min(1).max(MOST.sites),
    cloud: Cloud.optional(),
    jobs: z.array(Job).min(1).max(MOST.sites),
  })
  .superRefine(({ sites, jobs }, context) => {
    const complain = (path: (string | number)[], message: string): void =>
      context.addIssue({ code: 'custom', path, message })
    const names = sites.map(({ name }) => name)
    const twice = names.findIndex((name, at) => names.indexOf(name) < at)
    if (twice >= 0) complain(['sites', twice, 'name'], 'two sites have this name: rename one')
    for (const [at, job] of jobs.entries()) {
      for (const [number, { siteCaps = {} }] of [job, ...job.updates].entries()) {
        const unknown = Object.keys(siteCaps).find((name) => !names.includes(name))
        const path = ['jobs', at, ...(number > 0 ? ['updates', number - 1] : []), 'siteCaps']
        if (unknown)
          complain([...path, unknown], `there is no such site: the sites are ${names.slice(0, 10).join(', ')}`)
      }
      const early = job.updates.findIndex((update) => update.at < job.at)
      if (early >= 0) complain(['jobs', at, 'updates', early, 'at'], "expected a time after the job's submission")
    }
    if (jobs.reduce((sum, { tasks, stages }) => sum + tasks * stages, 0) > MOST.tasks)
      complain(['jobs'], `expected at most ${MOST.tasks} tasks in all`)
  })
export type Scenario = z.infer<typeof Scenario>
