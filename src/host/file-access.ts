/** Which of a host's files a home may read. */
import type { JobId, Sha256, SiteId } from '../../protocols/ids.ts'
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

function outputHashes(attempt: Attempt): Set<Sha256> | undefined {
  const { state } = attempt.record
  if (state.phase === 'ended') attempt.outputHashes ??= new Set(blobsOf(state.outcome).map((blob) => blob.sha256))
  return attempt.outputHashes
}
