/** What simulations start from, unless they are about something else. */

import { JobFields } from '../../protocols/job-fields.ts'
import type { Settings } from '../../src/context/settings.ts'
import { DEFAULT_POLICY } from '../../src/policy/policy.ts'
import type { Physics } from './world.ts'

/** Those of a node that lends everything and is otherwise as shipped. */
export const DEFAULT_SETTINGS: Readonly<Settings> = {
  ...DEFAULT_POLICY,
  lostAfterMs: 600_000,
  rescheduleMs: 15_000,
  lending: { sites: 'all' },
}

/** Replays build on this, unchecked: checking each of a log's jobs is slow, and a record may pass a user's limits. */
export const DEFAULT_JOB = JobFields.parse({})

const MESSAGE_MS = [50]

/** Every message arrives, once and in order. */
export const HEALTHY_NETWORK: Pick<Physics, 'delaysMs' | 'keepsBatches'> = {
  delaysMs: () => MESSAGE_MS,
  keepsBatches: true,
}
