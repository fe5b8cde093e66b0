/** Tells users of tasks whose state the home cannot confirm, because their host is silent or has yet to answer. */
import type { JobStatus, TaskStatus } from '../../../../protocols/rpc.ts'
import { counted } from '../../../../protocols/units.ts'
import type { Doubt } from '../../../../src/home/recovery/silence.ts'
import type { TaskRecord } from '../../../../src/model/records/home.ts'
import { isoTime } from '../lookup.ts'

type TaskDoubts = Pick<TaskStatus, 'silentSince' | 'cancelUnconfirmed'> & { remark?: string }

export function presentDoubt({ site, silentSinceMs, tasks, cancels }: Doubt): JobStatus['unconfirmed'][number] {
  return { site, silentSince: isoTime(silentSinceMs), tasks, cancels }
}

export function describeDoubt(doubt: Doubt): string {
  const { tasks, cancels } = doubt
  return cancels > 0
    ? `cancel not confirmed for ${counted(cancels, 'task')}, which may still be running: ${describeHost(doubt)}`
    : `${describeHost(doubt)}, so the state of ${counted(tasks, 'task')} there is not known`
}

export function doubtsOfTask({ state, site, open = [] }: Partial<TaskRecord>, doubts: Doubt[]): TaskDoubts {
  const doubt = doubts.find((other) =>
    state === 'cancelled'
      ? open.some(({ host }) => host.name === other.site) || (other.isGivenUp && other.site === site)
      : (state === 'queued' || state === 'running') && other.site === site,
  )
  if (!doubt) return { silentSince: null, cancelUnconfirmed: false }
  const cancelUnconfirmed = state === 'cancelled'
  const remark = `${cancelUnconfirmed ? 'cancel not confirmed' : `last known to be ${state}`}: ${describeHost(doubt)}`
  return { silentSince: isoTime(doubt.silentSinceMs), cancelUnconfirmed, remark }
}

function describeHost({ site, silentSinceMs }: Doubt): string {
  const since = isoTime(silentSinceMs)?.replace(/\.\d+/, '')
  return since ? `${site} has been silent since ${since}` : `${site} has yet to answer`
}
