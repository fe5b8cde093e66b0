/** What a burst planner is told about one job, and what it proposes. All times count from now. */
import type { Catalog, InstanceType } from '../../../protocols/cloud.ts'
import type { Goal } from '../../../protocols/goals.ts'
import type { WorkerId } from '../../../protocols/ids.ts'
import type { Shape } from '../../../protocols/peer.ts'

export interface RunEstimate {
  runMs: number
  deviationMs: number
}

/** Slots that run the job's tasks one after another, all at one speed. */
export interface Slots extends RunEstimate {
  /** When each can take its next task, and how far off that may be. */
  free: { count: number; atMs: number; deviationMs: number }[]
  /** They take no task that would end later. */
  untilMs: number
}

export interface Rented extends Slots {
  key: WorkerId
  type: string
  usdPerHour: number
  /** Keeping it until then costs nothing more. */
  paidUntilMs: number
  leasedUntilMs: number
}

/** A type of instance that fits the job and can be had. */
export interface Option extends RunEstimate {
  type: InstanceType
  usdPerHour: number
  slots: number
  /** How many more the account's quota allows, where that is known. */
  most?: number
  /** Whether its run time rests on results from this type. */
  isMeasured?: boolean
}

/** What a workflow must still do after this stage, under the same deadline and budget. */
export interface LaterWork {
  /** This stage's part of the work that more slots would shorten, counted in its own tasks. */
  tasks: number
  /** The longest chain of stages: its time with a slot for every task, and how many of them are bags. */
  chainMs: number
  bags: number
  /** This stage's part of the time that is left, if each stage got time in proportion to its work. */
  ownPart: number
}

export const NO_LATER_WORK: LaterWork = { tasks: 0, chainMs: 0, bags: 0, ownPart: 1 }

export interface Situation {
  shape: Shape
  /** As the user gave it. Without one, a job is planned as `cheapest`. */
  goal: Goal | undefined
  /** Tasks that have not started. One of twice the mean size counts as two. */
  waiting: number
  /** The sizes of the largest of those, and of the ones that will be run last, as multiples of the mean. */
  largestSize: number
  lastSize: number
  later: LaterWork
  /** Whether run times rest on results, and on enough of them. */
  evidence: 'none' | 'early' | 'settled'
  /** No task has started, and there is neither a history nor a time limit: run times are a mere guess. */
  isUntried: boolean
  /** How far off the mean run time may be for want of results, as a part of it. */
  doubt: number
  deadlineMs: number | undefined
  /** Since it could first be placed. */
  ageMs: number
  /** Whether its tasks have waited `burstAfter`. */
  isOverdue: boolean
  /** The site's own machines and its peers'. */
  grid: Slots[]
  rented: Rented[]
  options: Option[]
  bootMs: number
  billing: Catalog['billing']
  availableUsd: number
  availableInstances: number
  /** When the planner will be asked again. */
  nextReviewMs: number
}

export interface Purchase {
  option: Option
  count: number
  /** How long each is expected to be needed, and what they would cost in all. */
  forMs: number
  costUsd: number
  isProbe?: boolean
}

export interface Plan {
  buy: Purchase[]
  /** Instances that the job does not need beyond what is paid for. */
  spare: WorkerId[]
  /** The deadline looks lost. With `neededUsd`, that much more money would save it. */
  miss?: { finishMs: number; neededUsd?: number }
}

export interface BurstPolicy {
  planner(situation: Situation): Plan
  /** Run times on a type that the job has not run on, from those at home and the type's nominal speed. */
  scale(home: RunEstimate, speed: number): RunEstimate
  /** Without it, a job is reviewed more often as its deadline nears. */
  everyMs?: number
}
