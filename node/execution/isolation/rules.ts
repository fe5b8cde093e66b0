/** Whose tasks are isolated, and how a worker is told so. The worker loads this, so it must not load zod. */
import type { IsolationTerms } from '../../../protocols/isolation.ts'
import type { Launch, Machine, ToWorker } from '../../../protocols/worker.ts'

/** The owner's tasks run as the node does. A guest may be called "owner" too, at its own home. */
export function isOwnersTask({ isGuest, user }: Launch['origin']): boolean {
  return !isGuest && user === 'owner'
}

/** Shares out the machine's memory and disk by CPUs, where the site sets no default. */
export function withDefaultLimits(terms: IsolationTerms, { cpus, memoryMiB, diskMiB }: Machine): IsolationTerms {
  if (terms.kind === 'none' || cpus === 0) return terms
  return {
    ...terms,
    memoryPerCpu: terms.memoryPerCpu ?? memoryMiB / cpus,
    diskPerCpu: terms.diskPerCpu ?? diskMiB / cpus,
  }
}

/** The owner's task in an image has a sandbox too, which shows the site's `paths`. */
export function withIsolation(order: ToWorker, isolation: IsolationTerms): ToWorker {
  if (order.type !== 'run' || (isOwnersTask(order.launch.origin) && !order.launch.image)) return order
  return { ...order, launch: { ...order.launch, isolation } }
}
