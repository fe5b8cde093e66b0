/** The choices among scheduling rules. Nodes run the default; the simulator also runs the published algorithms. */
import { DEFAULT_BURST } from './burst/default-planner.ts'
import type { BurstPolicy } from './burst/situation.ts'
import { DEFAULT_CASA } from './casa/default-policy.ts'
import type { CasaPolicy } from './casa/policy.ts'
import { type BagPolicy, defaultBags } from './objectives/mappings.ts'

export interface Policy {
  casa: CasaPolicy
  bags: BagPolicy
  burst: BurstPolicy
  /** False for first come, first served. */
  backfills: boolean
}

export const DEFAULT_POLICY: Policy = {
  casa: DEFAULT_CASA,
  bags: defaultBags('do-as'),
  burst: DEFAULT_BURST,
  backfills: true,
}
