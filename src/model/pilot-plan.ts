/** What the core and a batch runner both know of pilots. */
import type { AttemptId, WorkerId } from '../../protocols/ids.ts'
import type { Amounts } from '../../protocols/worker.ts'

/** A pilot is an attempt to its batch runner, and a worker to its host. */
export type PilotId = AttemptId & WorkerId

/** One pool of pilots. */
export interface PilotPlan {
  /** Small letters and digits, all of one length. It changes when pilots that are up would no longer suit the plan. */
  key: string
  runner: WorkerId
  /** Stands for the project that it is reserved for, as in a shape. */
  project?: number
  takesGuests: boolean
  min: number
  max: number
  room: Amounts
  timeMs: number
  idleMs: number
}
