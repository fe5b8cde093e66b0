/** A sweep on three real 4-CPU sites, of which one is secretly five times slower, against the ideal makespan. */
import { idealMakespanSeconds } from '../simulator/scenario/ideal.ts'
import { Scenario } from '../simulator/scenario/schema.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure } from './figures.ts'

const TASKS = 350
const CPUS = 4
const SLOWDOWN = 5
/** At a fast site. */
const TASK_SECONDS = [0.5, 0.2]

export async function measure(bench: Bench): Promise<Figure[]> {
  const figures: Figure[] = []
  for (const taskSeconds of TASK_SECONDS) {
    figures.push(await sweep(bench, taskSeconds))
    await bench.clear()
  }
  return figures
}

async function sweep(bench: Bench, taskSeconds: number): Promise<Figure> {
  const { sites } = Scenario.parse({
    sites: [1, 1, 1 / SLOWDOWN].map((speed, at) => ({ name: `site-${at + 1}`, cpus: CPUS, speed })),
    jobs: [{ tasks: TASKS, taskTime: `${taskSeconds}s` }],
  })
  const script = `case $PEERBATCH_SITE in site-3) exec sleep ${SLOWDOWN * taskSeconds};; *) exec sleep ${taskSeconds};; esac`
  const { home } = await bench.federation({ cpus: sites.map(({ cpus }) => cpus) })
  const ms = await elapsedMs(() => bench.complete(home, { script, array: `1-${TASKS}` }))
  const value = ms / 1000 / idealMakespanSeconds(sites, TASKS, taskSeconds)
  return { name: `makespan with tasks of ${taskSeconds} s`, value, unit: '× the ideal' }
}
