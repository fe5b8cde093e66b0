/** No-op tasks on two slots, from the submission to the last result, beside xargs and GNU parallel. */

import { execFile } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { packagePath } from '../../node/base/package-path.ts'
import type { SiteNode } from '../site-node.ts'
import type { Bench } from './bench.ts'
import { type Figure, perSecond } from './figures.ts'

const TASKS = 10_000
const SLOTS = 2
/** With no argument, which would have it load a locale. */
const NO_OP = '/bin/true'

interface Way {
  name: string
  sites: number
  isSandboxed?: boolean
  hasSoftware?: boolean
  tasks?: number
  atLeast?: number
}

/** The first two are what a guest gets under default settings. */
const WAYS: Way[] = [
  { name: 'at a peer, sandboxed', sites: 2, isSandboxed: true, atLeast: 0.25 },
  { name: 'at a peer, sandboxed, with software', sites: 2, isSandboxed: true, hasSoftware: true, atLeast: 0.25 },
  { name: 'at home', sites: 1, atLeast: 0.5 },
  { name: 'at home, with software', sites: 1, hasSoftware: true, tasks: TASKS / 5 },
  { name: 'at a peer, with no isolation', sites: 2, atLeast: 0.4 },
]

export async function measure(bench: Bench): Promise<Figure[]> {
  const parallel = await perSecond(TASKS, () => bench.shell(`seq ${TASKS} | parallel -j${SLOTS} -N0 ${NO_OP}`))
  const figures: Figure[] = []
  for (const way of WAYS) {
    const { name, atLeast } = way
    const before = await xargsRate(bench)
    const rate = await rateOf(bench, way)
    await bench.clear()
    const xargs = 2 / (1 / before + 1 / (await xargsRate(bench)))
    const isPlain = !way.isSandboxed && !way.hasSoftware
    figures.push(
      { name, value: rate, unit: 'tasks/s' },
      { name: 'xargs', value: xargs, unit: 'tasks/s' },
      { name, value: rate / xargs, unit: '× xargs', atLeast },
      { name, value: rate / parallel, unit: '× GNU parallel', atLeast: isPlain ? 1 : undefined },
    )
  }
  return [...figures, { name: 'GNU parallel', value: parallel, unit: 'tasks/s' }]
}

async function rateOf(bench: Bench, { sites, isSandboxed, hasSoftware, tasks = TASKS }: Way): Promise<number> {
  const { testnet, home } = await bench.federation({ cpus: Array(sites).fill(SLOTS) })
  // A testnet's sites isolate nothing.
  if (isSandboxed) await bench.reconfigure(testnet, { isolation: 'bubblewrap' })
  const [site, array] = [`site-${sites}`, `1-${tasks}`]
  if (!hasSoftware) {
    return perSecond(tasks, () => bench.complete(home, { command: [NO_OP], array, placement: { sites: [site] } }))
  }
  // Only the command line packs software. How long that takes is the `software` benchmark's to say, so this is small.
  const [cwd, software] = [bench.folder(), bench.folder()]
  writeFileSync(join(software, 'library'), 'a file')
  const env = { ...process.env, PEERBATCH_DIR: (testnet.sites()[0] as SiteNode).folder.root, XDG_CACHE_HOME: cwd }
  const words = ['submit', '--wait', '--site', site, '--software', software, '--array', array, '--', NO_OP]
  return perSecond(tasks, () =>
    promisify(execFile)(process.execPath, [packagePath('bin/peerbatch.js'), ...words], {
      cwd,
      env,
      signal: bench.signal,
    }),
  )
}

/** Half of its tasks run before peerbatch's and half after, as a machine's speed drifts. */
function xargsRate(bench: Bench): Promise<number> {
  return perSecond(TASKS / 2, () => bench.shell(`seq ${TASKS / 2} | xargs -P${SLOTS} -I{} ${NO_OP}`))
}
