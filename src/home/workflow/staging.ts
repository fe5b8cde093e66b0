/** What it costs a stage, in time, that its inputs are not yet at a site. */
import type { Blob } from '../../../protocols/files.ts'
import type { Member } from '../../../protocols/ids.ts'
import { RULES } from '../../settings.ts'
import type { Job } from '../job.ts'
import type { Home } from '../state.ts'

/** Even with nothing to move, the assignment, the fetch and the report each cross the network. */
const AWAY_MS = 250

export function stagingMs(home: Home, { workflow }: Job, site: Member, files: Blob[]): number {
  if (home.isOwn(site)) return 0
  const { nowMs, settings } = home.context
  return (
    AWAY_MS + (workflow?.whereabouts.stagingMs(site.name, files, nowMs, settings.bytesPerMs ?? RULES.bytesPerMs) ?? 0)
  )
}

export function noteSent(home: Home, { workflow }: Job, site: Member, files: Blob[]): void {
  const { nowMs, settings } = home.context
  if (!home.isOwn(site)) workflow?.whereabouts.sentTo(site.name, files, nowMs, settings.bytesPerMs ?? RULES.bytesPerMs)
}
