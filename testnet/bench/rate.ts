/** No-op tasks on two slots, from the submission to the last result, beside xargs and GNU parallel. */
import type { Bench } from './bench.ts'
import { type Figure, perSecond } from './figures.ts'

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
    const before = await xargsRate(bench)
    const { testnet, home } = await bench.federation({ cpus })
    if (isolation) await bench.reconfigure(testnet, { isolation })
    const spec = { command: [NO_OP], array: `1-${tasks}`, placement: { sites: [`site-${cpus.length}`] } }
    const rate = await perSecond(tasks, () => bench.complete(home, spec))
    await bench.clear()
    const xargs = 2 / (1 / before + 1 / (await xargsRate(bench)))
    figures.push(
      { name: 'xargs', value: xargs, unit: 'tasks/s' },
      { name, value: rate, unit: 'tasks/s' },
      { name, value: rate / xargs, unit: '× xargs', atLeast },
      { name, value: rate / parallel, unit: '× GNU parallel', atLeast: isolation ? undefined : 1 },
    )
  }
  return figures
}

/** Half of its tasks run before peerbatch's and half after, as a machine's speed drifts. */
function xargsRate(bench: Bench): Promise<number> {
  return perSecond(TASKS / 2, () => bench.shell(`seq ${TASKS / 2} | xargs -P${SLOTS} -I{} ${NO_OP}`))
}
