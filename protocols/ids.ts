/** Identifiers and names. Each id has its own type, so that one cannot stand in for another. */
import { z } from 'zod'

/** A site's libp2p peer id. */
export const SiteId = z
  .string()
  .regex(/^[A-Za-z0-9-]{1,64}$/)
  .brand<'SiteId'>()
export type SiteId = z.infer<typeof SiteId>

export const JobId = z
  .string()
  .regex(/^[a-z0-9-]{1,64}$/, 'expected a job id, as `peerbatch jobs` lists them')
  .brand<'JobId'>()
export type JobId = z.infer<typeof JobId>

/** One round of one step is scheduled as a job of its own. Its id is its workflow's, a dot and its number. */
export const JobOrStageId = z
  .string()
  .regex(/^[a-z0-9-]{1,64}(\.\d{1,9})?$/)
  .brand<'JobId'>()

export function stageId(workflow: JobId, number: number): JobId {
  return `${workflow}.${number}` as JobId
}

/** The job that its user knows: a stage's workflow, or else the job itself. */
export function jobOf(id: JobId): JobId {
  const dot = id.indexOf('.')
  return dot < 0 ? id : (id.slice(0, dot) as JobId)
}

/** What a host and its worker call an attempt. It is safe as a folder's name. */
export const AttemptId = z
  .string()
  .regex(/^[a-z0-9]{1,64}$/)
  .brand<'AttemptId'>()
export type AttemptId = z.infer<typeof AttemptId>

export const WorkerId = z.string().min(1).max(64).brand<'WorkerId'>()
export type WorkerId = z.infer<typeof WorkerId>

export const Sha256 = z.string().regex(/^[0-9a-f]{64}$/, 'expected a SHA-256 hash as 64 lower-case hex digits')
export type Sha256 = z.infer<typeof Sha256>

export const SiteName = z
  .string()
  .regex(/^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$/, 'a site name is up to 63 letters, digits, dots, dashes and underscores')
  .refine((name) => !['any', 'all', 'none'].includes(name), '"any", "all" and "none" cannot name a site')

/** A site whose certificate has been checked. */
export interface Member {
  id: SiteId
  name: string
}
