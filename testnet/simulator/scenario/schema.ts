/** The scenario file: a few sites, their other load, and one bag of tasks. docs/scenarios.md describes it. */
import { z } from 'zod'
import { SiteName } from '../../../protocols/ids.ts'
import { notation } from '../../../protocols/notation.ts'
import { parseDuration } from '../../../protocols/units.ts'

const MOST = { sites: 1_000, cpus: 100_000, tasks: 100_000, changes: 100 }

const Seconds = notation(parseDuration)
const Speed = z.number().min(0.001).max(1_000)

const Site = z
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
export type ScenarioSite = z.infer<typeof Site>

export const Scenario = z
  .strictObject({
    version: z.literal(1).default(1),
    description: z.string().optional(),
    sites: z.array(Site).min(1).max(MOST.sites),
    job: z.strictObject({
      home: SiteName.optional(),
      tasks: z.int().positive().max(MOST.tasks),
      taskTime: Seconds.refine((seconds) => seconds > 0, 'expected a time above zero'),
      taskTimeDeviation: Seconds.default(0),
    }),
  })
  .superRefine(({ sites, job }, context) => {
    const complain = (path: (string | number)[], message: string): void =>
      context.addIssue({ code: 'custom', path, message })
    const names = sites.map(({ name }) => name)
    const twice = names.findIndex((name, at) => names.indexOf(name) < at)
    if (twice >= 0) complain(['sites', twice, 'name'], 'two sites have this name: rename one')
    if (job.home && !names.includes(job.home))
      complain(['job', 'home'], `expected one of the sites: ${names.join(', ')}`)
    if (sites.every(({ cpus, outside }) => outside?.cpus === cpus && outside.until === undefined)) {
      complain(['sites'], 'outside jobs hold every CPU for ever: leave some free, or give them an `until`')
    }
  })
export type Scenario = z.infer<typeof Scenario>
