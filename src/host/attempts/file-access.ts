/** Which of a host's files a home or a worker may read. */

import type { JobId, Sha256, SiteId, WorkerId } from '../../../protocols/ids.ts'
import { blobsOf } from '../../../protocols/outcome.ts'
import { treesOf } from '../../../protocols/software-rules.ts'
import { holdsFile } from '../../model/jobs/checkpoints.ts'
import type { Attempt } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'

/** A home reads only what its own ended attempts made, and the checkpoints that it is offered. */
export function isOutputFor(host: Host, home: SiteId, job: JobId, sha256: Sha256): boolean {
  const guest = host.guests.get(home)
  if (guest?.outputs.has(`${job} ${sha256}`)) return true
  for (const { record, attempts } of guest?.placements.values() ?? []) {
    if (record.job !== job || !record.template.checkpoint) continue
    for (const attempt of attempts.values()) if (holdsFile(attempt.record.checkpoints?.offered, sha256)) return true
  }
  return false
}

/** The attempt's entries in `Guest.outputs`. It has none before its end, nor if this site is its home. */
export function outputsOf({ record: { state }, placement }: Attempt): string[] {
  if (state.phase !== 'ended' || !placement.isGuest) return []
  return blobsOf(state.outcome).map(({ sha256 }) => `${placement.record.job} ${sha256}`)
}

/** A worker reads only the inputs of the attempts that it has been given. */
export function isInputOn(host: Host, worker: WorkerId, sha256: Sha256): boolean {
  return (host.pools.get(worker)?.occupants ?? []).some(({ attempt }) => {
    const { placement, record } = attempt
    attempt.inputHashes ??= new Set(
      [...placement.record.template.inputs, ...(record.task.inputs ?? [])].map((file) => file.sha256),
    )
    return attempt.inputHashes.has(sha256)
  })
}

export function isTreeOn(host: Host, worker: WorkerId, sha256: Sha256): boolean {
  return (host.pools.get(worker)?.occupants ?? []).some(({ attempt }) =>
    treesOf(attempt.placement.record.template).some((tree) => tree.sha256 === sha256),
  )
}
