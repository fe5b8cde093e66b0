/** What a job's user wants of it beyond a deadline and a budget: its goal, its caps at sites, and its tasks' sizes. */
import { z } from 'zod'
import { SiteName } from './ids.ts'
import { LIMITS } from './limits.ts'
import { notation } from './notation.ts'
import { parseDuration } from './units.ts'

export const Goal = z.enum(['cheapest', 'safest', 'fastest'])
export type Goal = z.infer<typeof Goal>

const CpuTime = notation((text) => parseDuration(text) >= 0 && text.trim()).pipe(z.string())

const bySite = <T extends z.ZodType>(value: T): z.ZodRecord<typeof SiteName, T> =>
  z
    .record(SiteName, value, { error: 'expected CPU time by site name, as in { hpc: 500h }' })
    .refine((caps) => Object.keys(caps).length <= LIMITS.sitesNamed, `expected at most ${LIMITS.sitesNamed} sites`)

/** The most CPU time, as CPUs × time held, that the job may use on each site's own machines. */
export const SiteCaps = bySite(CpuTime)
export type SiteCaps = z.infer<typeof SiteCaps>

/** Null lifts a cap. Sites that are not named keep theirs. */
export const SiteCapChanges = bySite(CpuTime.nullable())
export type SiteCapChanges = z.infer<typeof SiteCapChanges>

const SIZE_ADVICE = 'expected a parameter in quotes, as in "{cells}", or a list with a number for each task'

/** What each task's run time is proportional to, in any unit. */
export const Size = z.union(
  [
    z.string().regex(/^\{\w+\}$/, SIZE_ADVICE),
    z
      .array(z.number().positive({ abort: true }))
      .min(1)
      .max(LIMITS.tasksPerJob),
  ],
  { error: SIZE_ADVICE },
)
export type Size = z.infer<typeof Size>

type Sweep = Record<string, string[]> | Record<string, string>[]

/** Why the size does not give each task a positive number. */
export function sizeConflict(size: Size, sweep: Sweep | undefined, tasks: number): string | undefined {
  if (Array.isArray(size)) {
    return size.length === tasks ? undefined : `there are ${tasks} tasks and ${size.length} sizes: give one for each`
  }
  const name = size.slice(1, -1)
  const rows = Array.isArray(sweep) ? sweep : [sweep ?? {}]
  if (!Object.hasOwn(rows[0] ?? {}, name)) return `the sweep has no parameter ${name}: name one, or list the sizes`
  const odd = rows.flatMap((row) => row[name] ?? []).find((value) => !(Number(value) > 0 && Number(value) < Infinity))
  return odd === undefined ? undefined : `${name} is "${odd.slice(0, 40)}" for a task: a size is a number above zero`
}
