/** Pilots as site.yaml describes them: their plans for the core, and the batch job that each one is. */
import { createHash } from 'node:crypto'
import type { WorkerId } from '../../protocols/ids.ts'
import { PILOT_VARIABLE, type PilotOrders, type PilotPoolConfig } from '../../protocols/pilots.ts'
import { runnerName } from '../../protocols/runners.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import { OWNER } from '../../protocols/users.ts'
import type { Launch, Machine } from '../../protocols/worker.ts'
import type { PilotId, PilotPlan } from '../../src/model/pilot-plan.ts'
import { packagePath } from '../base/package-path.ts'
import type { Isolation } from '../execution/probe/probe.ts'
import { type TokenIssuer, tokenFor } from '../runners/remote/token-issuer.ts'

export function pilotPools({ runners, guests }: SiteConfig): { pool: PilotPoolConfig; plan: PilotPlan }[] {
  // A pilot is the owner's job, so it would carry guests past the terms that their own jobs get.
  const takesGuests = !(guests.account || guests.partition || guests.submitPrefix)
  return runners.flatMap((runner) =>
    'pilots' in runner
      ? runner.pilots.map((pool) => ({ pool, plan: planOf(runnerName(runner), pool, takesGuests) }))
      : [],
  )
}

function planOf(runner: string, { min, max, idleTime, ...job }: PilotPoolConfig, takesGuests: boolean): PilotPlan {
  const { cpus, memory = 0, gpus, time, project } = job
  return {
    key: createHash('sha256')
      .update(JSON.stringify([runner, job]))
      .digest('hex')
      .slice(0, 8),
    runner: runner as WorkerId,
    takesGuests: takesGuests && project === undefined,
    min,
    max,
    room: { cpus, memoryMiB: memory, gpus },
    timeMs: time * 1000,
    idleMs: idleTime * 1000,
  }
}

export function pilotLaunch(
  site: TokenIssuer & { isolation: Isolation },
  id: PilotId,
  plan: PilotPlan,
  cluster?: Machine,
): Launch {
  const { config, isolation } = site
  const { pool } = pilotPools(config).find((known) => known.plan.key === plan.key) ?? {}
  const timeSeconds = plan.timeMs / 1000
  const jobFolders = config.runners.flatMap((runner) => ('folder' in runner && runner.folder) || [])
  const secrets = [...isolation.terms.hidden, ...jobFolders]
  const orders: PilotOrders = {
    token: tokenFor(site, id),
    ...plan.room,
    gpuType: cluster?.gpuType,
    timeSeconds,
    secrets,
  }
  // With that handler each WebAssembly memory takes 10 GB of address space, which Grid Engine's h_vmem would refuse.
  const nodejs = [pool?.nodejs ?? process.execPath, '--disable-wasm-trap-handler']
  const program = [...nodejs, packagePath('dist/node/runners/remote/agent/pilot-main.js')]
  return {
    attempt: id,
    command: pool?.setup ? ['/bin/sh', '-c', `${pool.setup}\nexec "$@"`, 'sh', ...program] : program,
    env: { [PILOT_VARIABLE]: JSON.stringify(orders) },
    inputs: [],
    outputs: [],
    timeSeconds,
    gpuDevices: [],
    resources: { ...plan.room, diskMiB: 0, nodes: 1 },
    origin: { site: config.name, user: OWNER, isGuest: false },
  }
}
