/** The constants of the scheduling rules. */

const SECOND = 1_000
const MINUTE = 60 * SECOND
const DAY = 24 * 60 * MINUTE

export const RULES = {
  /** How long a round waits for answers from sites nearby, and from the most distant. */
  roundMs: SECOND,
  longestRoundMs: 20 * SECOND,
  /** From this round trip on, a job that names one site is sent there without asking for an offer. */
  farMs: 50,
  /** How many rounds of requests a home has open at once. This bounds traffic however many jobs wait. */
  openRounds: 64,
  /** A job that finds no place asks again after at most this many rescheduling periods. */
  longestRestPeriods: 8,
  /** An offer covers one task for each slot, and one to wait behind it. */
  tasksPerSlot: 2,
  /** After this many refusals in a row, a job takes a place whenever it may start. */
  refusalsBeforeSettling: 2,

  /** How many groups in its queue a host informs about in one second. */
  informsAtOnce: 4,
  /** A group that finds nothing better rests this many times longer each time, up to this many periods. */
  informBackoff: 4,
  longestInformPeriods: 64,
  /** How many unsatisfied informs a host remembers, and how long it gives one site to answer its call. */
  standingInforms: 256,
  vacancyMs: 250,
  /** How long it keeps a slot for a user whose turn it is, and whose task must first come from another queue. */
  holdMs: SECOND,
  /** A batch system may take this long to start what it has room for. */
  batchLagMs: 20 * SECOND,
  leastGainMs: SECOND,
  /** A task that has moved this often stays in each further queue for at least this long. */
  movesPerTask: 8,
  pinnedMs: 10 * MINUTE,
  /** A task that has waited this long, and has been passed, goes before all turns. */
  overdueMs: 60 * MINUTE,
  /** The assumed speed between sites, for the cost of moving inputs. */
  bytesPerMs: 10_000,
  /** The assumed run time of a task with no limit and no history. */
  unknownRunMs: 10 * MINUTE,
  /** Such a task is worth a try on any machine that stays this long. */
  leastTrialMs: 30 * SECOND,
  /** A task with no limit is trusted not to take this many times as long as its like did. */
  runTimeMargin: 10,
  /** Tasks this short are sent ahead: as many as the worker ended in the last `aheadMs`, to wait there at most so long. */
  shortTaskMs: 50,
  aheadMs: 250,
  aheadPatienceMs: SECOND,
  /** How many of one home's tasks a host keeps waiting. */
  queuedPerGuest: 5_000,

  /** How many checks a silent host misses within `lostAfter`. */
  checksPerLostAfter: 5,
  /** How long a restarted node waits to hear from its peers before it acts on stored work. */
  bootGraceMs: 3 * SECOND,
  /** How long a host keeps a result for a silent home. */
  keepResultsMs: 30 * DAY,
  firstTransferRetryMs: SECOND,
  longestTransferRetryMs: 30 * SECOND,
  /** Sites' faults cost no retries, but a task that meets this many is their likely cause. */
  faultsPerTask: 5,
  /** A task that counts on a warning gets it at a moment when it is not saving, if one comes within this time. */
  warningDelayMs: 2 * SECOND,
  /** A checkpointing task is worth starting on any machine that stays this long. */
  leastSliceMs: 2 * MINUTE,
  /** It fails after this many slices in a row that left no new checkpoint. */
  slicesWithoutProgress: 3,
  /** A host that was set aside gets one more task after this long. */
  probationMs: 10 * MINUTE,
} as const
