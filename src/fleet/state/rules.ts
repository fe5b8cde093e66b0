/** The constants of renting. */

const SECOND = 1_000
const MINUTE = 60 * SECOND

export const FLEET_RULES = {
  /** A lease runs this far past its tasks' expected ends, which is how long the node may be away without costing them. */
  leaseAheadMs: 10 * MINUTE,
  /** However little money is left, a running task's lease is kept this far ahead for as long as it lasts. */
  leastAheadMs: MINUTE,
  /** An instance is terminated this long after its lease. The rest of the lease's margin is for calls that fail. */
  leaseGraceMs: 30 * SECOND,
  /** A task is warned this long, and its grace, before a lease's end. It covers the time between two looks, too. */
  lastTransferMs: 45 * SECOND,
  /** An instance with neither a task nor a node waits at least this long for the node. */
  leastLonelyMs: 30 * SECOND,
  /** Under long billing periods, an idle instance is terminated this long before its next begins. */
  beforePeriodEndsMs: 45 * SECOND,
  /** An instance that has not joined after this many boot times, and at least this long, is given up. */
  bootsToJoin: 6,
  leastJoinMs: 2 * MINUTE,
  /** After this many in a row, nothing more is launched until the owner says so. */
  neverJoinedLimit: 3,

  longestRetryMs: 30 * SECOND,
  shortestListingMs: SECOND,
  longestListingMs: 15 * SECOND,
  /** The provider's reads lag, so only listings over this long show that an instance is not there. */
  absenceMs: 10 * MINUTE,
  /** How long a type is left alone where it could not be had. */
  blockMs: 5 * MINUTE,
  objectionMs: MINUTE,

  /** After a second purchase in a row that ran nothing, a job rests for a multiple of this, or of a boot. */
  leastRestMs: 10 * SECOND,
  longestReviewMs: MINUTE,
  /** How long a job that no site can run waits for one to appear, if `burstAfter` is longer. */
  unplacedMs: 30 * SECOND,
} as const
