/** The kinds of runner. To add one, give it a folder, a line here, and its settings in protocols/runners.ts. */
import type { RunnerConfig } from '../../protocols/runners.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import type { Machine } from '../../protocols/worker.ts'
import type { Check } from '../base/check.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { BATCH } from './batch/kind.ts'
import { refuseMissingRunners } from './batch/missing-runners.ts'
import { LOCAL } from './local/kind.ts'
import { REMOTE, type RemoteConfig } from './remote/remote-runner.ts'
import type { Runner, RunnerContext, RunnerKind } from './runner.ts'

type Config = RunnerConfig | RemoteConfig

const KINDS: { [Kind in Config['kind']]: RunnerKind<Extract<Config, { kind: Kind }>> } = {
  local: LOCAL,
  slurm: BATCH,
  gridengine: BATCH,
  htcondor: BATCH,
  remote: REMOTE,
}

/** In site.yaml the remote runner is `workers`, and the others are listed under `runners`. */
function configured({ runners, workers }: SiteConfig): { kind: RunnerKind<Config>; config: Config }[] {
  const configs: Config[] = workers ? [...runners, { kind: 'remote', listen: workers.listen }] : runners
  return configs.map((config) => ({ kind: KINDS[config.kind], config }))
}

export function openRunners(context: RunnerContext): Runner[] {
  refuseMissingRunners(context.folder, context.config.runners)
  return configured(context.config).map(({ kind, config }) => kind.open(config, context))
}

export async function describeRunners(site: SiteConfig, folder: SiteFolder): Promise<Machine[]> {
  const machines = await Promise.all(configured(site).map(({ kind, config }) => kind.describe?.(config, site, folder)))
  return machines.filter((machine) => machine !== undefined)
}

export async function* checkRunners(site: SiteConfig, folder: SiteFolder): AsyncGenerator<Check> {
  for (const { kind, config } of configured(site)) yield* kind.check?.(config, site, folder) ?? []
}
