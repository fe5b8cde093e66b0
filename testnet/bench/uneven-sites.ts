/** A sweep on three real 4-CPU sites, of which one is secretly five times slower, against the ideal makespan. */
import { idealMakespanSeconds } from '../simulator/scenario/ideal.ts'
import { ScenarioSite } from '../simulator/scenario/schema.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure } from './figures.ts'

const TASKS = 350
const CPUS = 4
const SLOWDOWN = 5
const SITES = [1, 1, 1 / SLOWDOWN].map((speed, at) => ScenarioSite.parse({ name: `site-${at + 1}`, cpus: CPUS, speed }))
/** At a fast site. */
const TASK_SECONDS = [0.5, 0.2]

export async function measure(bench: Bench): Promise<Figure[]> {
  const figures: Figure[] = []
  for (const taskSeconds of TASK_SECONDS) {
    const script = `case $PEERBATCH_SITE in site-3) exec sleep ${SLOWDOWN * taskSeconds};; *) exec sleep ${taskSeconds};; esac`
    const { home } = await bench.federation({ cpus: SITES.map(({ cpus }) => cpus) })
    const ms = await elapsedMs(() => bench.complete(home, { script, array: `1-${TASKS}` }))
    const value = ms / 1000 / idealMakespanSeconds(SITES, TASKS, taskSeconds)
    figures.push({ name: `makespan with tasks of ${taskSeconds} s`, value, unit: '× the ideal' })
    await bench.clear()
  }
  return figures
}
