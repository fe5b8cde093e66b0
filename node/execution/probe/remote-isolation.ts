/** Isolation on a remote worker: the site says what tasks may do, and the worker how that is done on its machine. */
import type { Logger } from 'pino'
import { IsolationConfig, type IsolationKind, type IsolationTerms } from '../../../protocols/isolation.ts'
import type { Machine, ToWorker } from '../../../protocols/worker.ts'
import { ActionError } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { withDefaultLimits, withIsolation } from '../isolation/rules.ts'
import { probeIsolation } from './probe.ts'

/** Whether a worker that offers this kind may have the tasks of others than the site's owner. */
export function isolatesEnough(offered: IsolationKind | undefined, { kind, network }: IsolationConfig): boolean {
  if (kind === 'none' || offered === 'bubblewrap') return true
  if (kind === 'bubblewrap' || network === false) return false
  return offered === 'account' || (offered === 'none' && kind === undefined)
}

/** Throws if the kind that was asked for does not work. */
export async function probeWorker(worker: {
  folder: SiteFolder
  machine: Machine
  isolation?: IsolationKind
  secrets?: string[]
  log: Logger
}): Promise<IsolationTerms> {
  const config = IsolationConfig.parse({ kind: worker.isolation })
  const { terms, trouble } = await probeIsolation(config, worker.folder, worker.secrets)
  if (trouble && worker.isolation) {
    throw new ActionError(`--isolation: this machine cannot isolate tasks so (${trouble}): see docs/isolation.md`)
  }
  if (trouble) {
    const consequence = "it gets only the tasks of the site's owner, unless the site or --isolation says none"
    worker.log.warn({ reason: trouble }, `this machine cannot isolate tasks, so ${consequence}`)
  }
  return withDefaultLimits(terms, worker.machine)
}

/** `chosen` is the worker's own --isolation, which overrides the site's `isolation: none`. */
export function withLocalIsolation(order: ToWorker, own: IsolationTerms, chosen: IsolationKind | undefined): ToWorker {
  const site = order.type === 'run' && order.launch.isolation
  if (!site) return order
  if (site.kind === 'none' && !chosen) return order
  const { network, paths, maxProcesses, memoryPerCpu = own.memoryPerCpu, diskPerCpu = own.diskPerCpu } = site
  return withIsolation(order, { ...own, network, paths, maxProcesses, memoryPerCpu, diskPerCpu })
}
