/** The bounds that only other sites can meet. docs/reference/limits.md lists them, with those of limits.ts. */
import { LIMITS } from './limits.ts'

export const PEER_LIMITS = {
  /** Frames that wait to be sent to one site, and as many that wait to be read. */
  backlogBytes: 2 * LIMITS.frameBytes,
  messages: { burst: 100_000, perMinute: 600_000 },
  invalidMessages: { burst: 10, perMinute: 1 },
  /** Each connection counts, and so does each link on it. */
  connections: { burst: 200, perMinute: 120 },
  openConnections: 16,
  /** Each holds a chunk in memory. A site uses three. */
  fileStreams: 32,
  firstCutOffMs: 60_000,
  longestCutOffMs: 3_600_000,
  /** They count up from 1, so none comes near this, and counting on from it stays exact. */
  placementNumber: 2 ** 48,
  /** Numbers that a host remembers one by one, as they came ahead of their turn. */
  placementsAhead: 1_000,
  /** Any span of time: 1,000 years. */
  milliseconds: 1_000 * 365 * 86_400_000,
  /** One home's attempts at a host, ended ones included, and the text of their assignments. */
  attemptsHeld: 100_000,
  assignedBytes: 8 * LIMITS.frameBytes,
  /** A task's command, variables and output patterns, once filled in. Linux starts no program with half as much. */
  filledLength: 4 * 1024 * 1024,
  /** Attempts that a restored home takes back on one host's word, and as many untouched tasks before theirs. */
  attemptsAdopted: 10_000,
  /** One asker's offers that weigh on a host's later offers, and the tasks that are likely to come of them. */
  openOffers: 128,
  tasksOffered: 2 * LIMITS.attemptsPerMessage,
  /** Sites that a job asks because its hosts named them, beside its neighbours. */
  leads: 6,
} as const
