/** No-op tasks on two slots, from the submission to the last result, beside xargs and GNU parallel. */
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure } from './figures.ts'

const TASKS = 10_000
const SANDBOXED_TASKS = 1_000
const SLOTS = 2
/** With no argument, which would have it load a locale. */
const NO_OP = '/bin/true'

const WAYS = [
  { name: 'at home', cpus: [SLOTS], tasks: TASKS, atLeast: 0.5 },
  { name: 'at a peer', cpus: [SLOTS, SLOTS], tasks: TASKS, atLeast: 0.4 },
  { name: 'at a peer, sandboxed', cpus: [SLOTS, SLOTS], tasks: SANDBOXED_TASKS, isolation: 'bubblewrap' },
]

export async function measure(bench: Bench): Promise<Figure[]> {
  const parallel = await perSecond(TASKS, () => bench.shell(`seq ${TASKS} | parallel -j${SLOTS} -N0 ${NO_OP}`))
  const figures: Figure[] = [{ name: 'GNU parallel', value: parallel, unit: 'tasks/s' }]
  for (const { name, cpus, tasks, isolation, atLeast } of WAYS) {
    // Each time afresh, as a machine's speed drifts.
    const xargs = await perSecond(TASKS, () => bench.shell(`seq ${TASKS} | xargs -P${SLOTS} -I{} ${NO_OP}`))
    const { testnet, home } = await bench.federation({ cpus })
    if (isolation) await bench.reconfigure(testnet, { isolation })
    const spec = { command: [NO_OP], array: `1-${tasks}`, placement: { sites: [`site-${cpus.length}`] } }
    const rate = await perSecond(tasks, () => bench.complete(home, spec))
    await bench.clear()
    figures.push(
      { name: 'xargs', value: xargs, unit: 'tasks/s' },
      { name, value: rate, unit: 'tasks/s' },
      { name, value: rate / xargs, unit: '× xargs', atLeast },
      { name, value: rate / parallel, unit: '× GNU parallel', atLeast: isolation ? undefined : 1 },
    )
  }
  return figures
}

async function perSecond(tasks: number, work: () => Promise<void>): Promise<number> {
  return (1000 * tasks) / (await elapsedMs(work))
}
