/** What it costs a job, in time, to run away from its files. */

import type { Blob } from '../../../protocols/files.ts'
import type { Member } from '../../../protocols/ids.ts'
import { isFile } from '../../../protocols/tree.ts'
import { isBulky } from '../state/file-locations.ts'
import type { Home } from '../state/home.ts'
import type { Job } from '../state/job.ts'
import type { StageJob } from '../state/workflow.ts'

/** Even with nothing to move, the assignment, the fetch and the report each cross the network. */
const AWAY_MS = 250

/** How long until the job's next task could start at the site, were a slot free there. */
export function arrivalMs(home: Home, job: Job, site: Member): number {
  if (job.kind === 'stage') return stagingMs(home, job, site, job.inputs.shared.filter(isBulky))
  if (home.isOwn(site)) return 0
  const { neighbours } = home.context
  const tally = job.shares.get(site.id)?.tally
  const sharedBytes = tally && tally.running + tally.succeeded > 0 ? 0 : job.inputs.sharedBytes
  const [next = { task: job.progress.untouchedFrom }] = job.waiting
  const ownFiles = job.inputs.differByTask ? job.inputsOf(next.task).filter(isFile) : []
  const bytes = ownFiles.reduce((sum, file) => sum + file.sizeBytes, sharedBytes)
  // The assignment goes there, and the host asks for the files.
  return 1.5 * neighbours.roundTripMs(site.id) + bytes / neighbours.bytesPerMs(site.id)
}

export function stagingMs(home: Home, { submitted: workflow }: StageJob, site: Member, files: Blob[]): number {
  if (home.isOwn(site)) return 0
  return (
    AWAY_MS +
    workflow.fileLocations.stagingMs(site.name, files, home.context.nowMs, home.context.neighbours.bytesPerMs(site.id))
  )
}

/** For a task that would end there this long from now. */
export function returningMs(home: Home, { submitted: workflow }: StageJob, site: Member, inMs: number): number {
  if (home.isOwn(site)) return 0
  return workflow.fileLocations.returningMs(home.context.nowMs + inMs, home.context.neighbours.bytesPerMsFrom(site.id))
}

export function noteSent(home: Home, { submitted: workflow }: StageJob, site: Member, files: Blob[]): void {
  if (!home.isOwn(site))
    workflow.fileLocations.sentTo(site.name, files, home.context.nowMs, home.context.neighbours.bytesPerMs(site.id))
}

export function noteOutputs(home: Home, { submitted: workflow }: StageJob, site: Member, files: Blob[]): void {
  const bytes = files.reduce((sum, file) => sum + file.sizeBytes, 0)
  workflow.fileLocations.noteOutputs(
    bytes,
    !home.isOwn(site),
    home.context.nowMs,
    home.context.neighbours.bytesPerMsFrom(site.id),
  )
}
