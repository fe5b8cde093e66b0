/**
 * `npm run bench`: a sweep on three real 4-CPU sites, of which one is secretly five times slower, against the ideal
 * makespan. The optional argument is a task's time in seconds at a fast site.
 */
import { mkdtempSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { note, print, table } from '../../node/cli/output.ts'
import { Client } from '../../node/client/index.ts'
import { removeTree } from '../../node/worker/remove-tree.ts'
import { catchInterruption } from '../interruption.ts'
import { idealMakespanSeconds } from '../simulator/scenario/ideal.ts'
import { Scenario } from '../simulator/scenario/schema.ts'
import type { SiteEntry } from '../site-node.ts'
import { Testnet } from '../testnet.ts'

const TASKS = 350
const CPUS = 4
const SLOWDOWN = 5
const taskSeconds = Number(process.argv[2] ?? 0.5)

const scenario = Scenario.parse({
  sites: [1, 1, 1 / SLOWDOWN].map((speed, at) => ({ name: `site-${at + 1}`, cpus: CPUS, speed })),
  jobs: [{ tasks: TASKS, taskTime: `${taskSeconds}s` }],
})
const script = `case $PEERBATCH_SITE in site-3) exec sleep ${SLOWDOWN * taskSeconds};; *) exec sleep ${taskSeconds};; esac`

const signal = catchInterruption()
const testnet = new Testnet(mkdtempSync(join(tmpdir(), 'peerbatch-bench-')))
try {
  note('starting three sites')
  const [home] = await testnet.up({ cpus: scenario.sites.map(({ cpus }) => cpus) }, signal)
  const client = new Client(home as SiteEntry)
  const startedMs = performance.now()
  const sweep = { n: Array.from({ length: TASKS }, (_, n) => n) }
  const { jobId } = await client.call('job.submit', { spec: { script, sweep } })
  const job = await client.call('job.wait', { jobId, timeoutSeconds: 3_600 }, { signal })
  const seconds = (performance.now() - startedMs) / 1000
  const ideal = idealMakespanSeconds(scenario.sites, TASKS, taskSeconds)
  print(table([['SITE', 'TASKS'], ...job.sites.map(({ name, succeeded }) => [name, succeeded])]))
  print(
    `${job.state} in ${seconds.toFixed(1)} s: ${(seconds / ideal).toFixed(3)} times the ideal ${ideal.toFixed(1)} s`,
  )
} finally {
  await testnet.down()
  await removeTree(testnet.dir)
}
