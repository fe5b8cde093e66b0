/** The choices among scheduling rules. Nodes run the default; the simulator also runs the published algorithms. */
import { defaultPlanner } from './burst/default-planner.ts'
import type { Planner } from './burst/situation.ts'
import { DEFAULT_CASA } from './casa/default-policy.ts'
import type { CasaPolicy } from './casa/policy.ts'
import { type BagPolicy, defaultBags } from './objectives/mappings.ts'

export interface Policy {
  casa: CasaPolicy
  bags: BagPolicy
  /** Without `everyMs`, a job is reviewed more often as its deadline nears. */
  burst: { planner: Planner; everyMs?: number }
  /** False for first come, first served. */
  backfills: boolean
}

export const DEFAULT_POLICY: Policy = {
  casa: DEFAULT_CASA,
  bags: defaultBags('do-as'),
  burst: { planner: defaultPlanner },
  backfills: true,
}
