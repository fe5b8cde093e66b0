/** What the command line says of a job, once Commander has parsed it. */
import type { JobFlags } from '../../../documents/drafts/job-flags.ts'

export { placementOf } from '../../../documents/drafts/job-flags.ts'

export interface SpecFlags extends JobFlags {
  dryRun?: boolean
}

/** Submit's arguments before and after `--`. */
export interface Words {
  files: string[]
  command: string[]
}
