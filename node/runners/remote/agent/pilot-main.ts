/** The program of a pilot job: a worker in the job's folder, which leaves before its batch system would end it. */
import '../../../base/polyfill.ts'
import { resolve } from 'node:path'
import { PILOT_VARIABLE, PilotOrders } from '../../../../protocols/pilots.ts'
import { takeForeground } from '../../../base/foreground.ts'
import { siteFolder } from '../../../base/site-folder.ts'
import { describeMachine } from '../../machine.ts'
import { Agent } from './agent.ts'
import { setupVariables } from './setup-variables.ts'

/** Time for the last results to reach the node, and for the job's set-up, which ran before this process started. */
const MARGIN_MS = 60_000
/** A pilot whose node has been away this long, and that holds nothing for it, gives its allocation back. */
const ORPHAN_MS = 600_000

const { token, cpus, memoryMiB, gpus, gpuType, timeSeconds, secrets } = PilotOrders.parse(
  JSON.parse(process.env[PILOT_VARIABLE] ?? '{}'),
)
delete process.env[PILOT_VARIABLE]
const variables = setupVariables()
// Without it the account's own home is looked up, which is what a task that runs in place expects.
delete process.env.HOME
process.env.PEERBATCH_PILOT_PID = String(process.pid)
const folder = siteFolder(resolve('worker'))
const machine = describeMachine({ kind: 'local', cpus, memory: memoryMiB, gpus, gpuType }, {}, folder.work)
const { log, stop } = takeForeground()
const endsMs = timeSeconds * 1000 - MARGIN_MS
const agent = await Agent.create({
  token,
  folder,
  machine,
  log,
  secrets,
  variables,
  offersModules: true,
  leftMs: () => endsMs - performance.now(),
})

const over = new AbortController()
let lastUsedMs = performance.now()
setInterval(() => {
  if (agent.isInUse) lastUsedMs = performance.now()
  if (performance.now() > Math.min(lastUsedMs + ORPHAN_MS, endsMs + MARGIN_MS / 2)) over.abort()
}, 1_000)
await agent.run(AbortSignal.any([stop, over.signal]))
process.exit()
