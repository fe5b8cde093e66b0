/** Which of a host's files a home or a worker may read. */
import type { JobId, Sha256, SiteId, WorkerId } from '../../protocols/ids.ts'
import { blobsOf } from '../../protocols/outcome.ts'
import type { Attempt, Host } from './state.ts'

/** A home reads only what its own ended attempts made. */
export function isOutputFor(host: Host, home: SiteId, job: JobId, sha256: Sha256): boolean {
  for (const placement of host.guests.get(home)?.placements.values() ?? []) {
    if (placement.record.job !== job) continue
    for (const attempt of placement.attempts.values()) if (outputHashes(attempt)?.has(sha256)) return true
  }
  return false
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

function outputHashes(attempt: Attempt): Set<Sha256> | undefined {
  const { state } = attempt.record
  if (state.phase === 'ended') attempt.outputHashes ??= new Set(blobsOf(state.outcome).map((blob) => blob.sha256))
  return attempt.outputHashes
}
