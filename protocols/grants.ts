/**
 * How a job's files pass from host to host, so that they leave their home about once. A host asks the home where to get
 * them. The home gives a site that has them a grant: its word that this host may read these hashes for this job, for a
 * while. The grant goes straight to that site, over a connection that proves who sent it. So it needs no signature, there
 * is nothing for another site to steal or replay, and its time is a duration, which needs no common clock.
 */
import { z } from 'zod'
import { boundedList } from './bounded-collections.ts'
import { JobOrStageId, Sha256, SiteId } from './ids.ts'

/** Each stream carries one request and its answer, as length-prefixed JSON. The files then go by FILES_PROTOCOL. */
export const GRANTS_PROTOCOL = '/peerbatch/grants/1'

export const GRANT_LIMITS = {
  frameBytes: 1024 * 1024,
  hashes: 5_000,
  /** Of all the grants that one home has open at a site. */
  openHashes: 200_000,
  lifeMs: 600_000,
  /** How many sites may fail a host before it takes the rest from the home. */
  failedSources: 3,
} as const

const Hashes = boundedList(Sha256, GRANT_LIMITS.hashes)

/** From a host to the job's home. `avoid` names the sites that have failed it. */
export const SourcesRequest = z.object({
  type: z.literal('sources'),
  job: JobOrStageId,
  sha256s: Hashes,
  avoid: boundedList(SiteId, GRANT_LIMITS.failedSources),
})
export type SourcesRequest = z.infer<typeof SourcesRequest>

/** What is not listed comes from the home itself. */
export const Sources = boundedList(z.object({ site: SiteId, sha256s: Hashes }), GRANT_LIMITS.hashes)
export type Sources = z.infer<typeof Sources>

/** From the home to a site that has the files, or is fetching them. */
export const FileGrant = z.object({
  type: z.literal('grant'),
  reader: SiteId,
  job: JobOrStageId,
  sha256s: Hashes,
  forMs: z.number().positive().max(GRANT_LIMITS.lifeMs),
})
export type FileGrant = z.infer<typeof FileGrant>

/** Those of a grant's hashes that the site will serve. */
export const Granted = Hashes

export const GrantRequest = z.discriminatedUnion('type', [SourcesRequest, FileGrant])
export type GrantRequest = z.infer<typeof GrantRequest>
