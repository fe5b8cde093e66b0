/** Cancels a job, and waits a little for its hosts to confirm it. */

import type { JobStatus } from '../../../../protocols/rpc.ts'
import type { Overlay } from '../../../net/overlay/overlay.ts'
import type { JobWatch } from '../../../site/job-watch.ts'
import type { Call } from '../access.ts'
import { type ChangeComponents, type OfJob, summaryOf } from '../lookup.ts'
import { statusOf } from '../queries/job-status.ts'

export type CancelComponents = ChangeComponents & { overlay: Pick<Overlay, 'self' | 'peers'>; watch: JobWatch }

/** The cancel takes effect at once. The answer waits this long for hosts to confirm that the processes are gone. */
const CONFIRMATION_MS = 5_000

export async function cancel(site: CancelComponents, { jobId }: OfJob, call: Call): Promise<JobStatus> {
  const { driver, overlay, storage, watch } = site
  summaryOf(site, jobId)
  await driver.commit({ type: 'cancel', job: jobId })
  const reachable = new Set([overlay.self, ...overlay.peers().filter((peer) => peer.connected)].map((peer) => peer.id))
  const isConfirmed = (): boolean =>
    !storage.jobs.liveTasks(jobId, 100).some((task) => task.open.some(({ host }) => reachable.has(host.id)))
  await watch.until(jobId, isConfirmed, CONFIRMATION_MS, call.signal)
  return statusOf(site, { jobId })
}
