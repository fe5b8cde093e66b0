/**
 * Messages between sites; docs/protocol.md tells how they fit together. A frame is a JSON list of them.
 * Unknown fields and unknown types are ignored, as sites upgrade separately. Times are durations, never clock times.
 */

import { z } from 'zod'
import { BatchScript } from './batch-script.ts'
import { boundedList, boundedRecord } from './bounded-collections.ts'
import { Capabilities } from './capabilities.ts'
import { Checkpoint, CheckpointTerms } from './checkpoint.ts'
import { InputEntry } from './files.ts'
import { JobId, JobOrStageId, SiteId } from './ids.ts'
import { BatchOptions, BatchSystem, OutputPattern } from './job-fields.ts'
import { LIMITS } from './limits.ts'
import { TaskMounts } from './mounts.ts'
import { Argument, PlainText, VariableName } from './notation.ts'
import { Outcome } from './outcome.ts'
import { PEER_LIMITS } from './peer-limits.ts'
import { SecretName } from './secrets.ts'
import { TaskSoftware } from './software.ts'

export const PEER_PROTOCOL = '/peerbatch/peer/1'

const Count = z.int().nonnegative()
const Positive = z.int().positive()
const Milliseconds = z
  .number()
  .nonnegative()
  .overwrite((ms) => Math.min(ms, PEER_LIMITS.milliseconds))
const PlacementNumber = Positive.max(PEER_LIMITS.placementNumber)
const Word = z.string().max(LIMITS.nameLength)
const Name = Word.regex(/^\P{Cc}*$/u, 'expected no control characters')
const Variables = boundedRecord(VariableName, Argument, LIMITS.fieldsPerObject)
const ShellName = BatchScript.shape.functions.unwrap().keyType
const Inputs = boundedList(InputEntry, LIMITS.entriesPerTree)
const page = <T>(item: z.ZodType<T>, least = 0): z.ZodType<T[]> => boundedList(item, LIMITS.attemptsPerMessage, least)

/** What one task needs. It is all that a site learns of work that it is only asked about. */
export const Shape = z.object({
  cpus: Positive,
  memoryMiB: Count,
  gpus: Count,
  gpuType: Word.optional(),
  diskMiB: Count.optional(),
  nodes: Positive.optional(),
  os: Word.optional(),
  arch: Word.optional(),
  labels: boundedRecord(Word, Word, 2 * LIMITS.labels).optional(),
  limitMs: Milliseconds.optional(),
  /** The home's guess at the run time. */
  expectedMs: Milliseconds.optional(),
  inputBytes: Count.optional(),
  /** It takes checkpoints, and so can run in slices that are shorter than its limit. */
  isSliceable: z.boolean().optional(),
  /** The trees of its software and image. `key` stands for a tree's hash. */
  trees: boundedList(
    z.object({ key: Count, packedBytes: Count, unpackedBytes: Count }),
    LIMITS.softwareFolders + 1,
  ).optional(),
  libc: Word.optional(),
  datasets: boundedList(Word, LIMITS.datasets).optional(),
  modules: boundedList(Word, LIMITS.modules).optional(),
  /** Tells the users of its home apart, so that they are served in turn. Absent for the owner. */
  submitter: Count.optional(),
  /** It runs in place, and has options for this batch system of its home's. */
  system: BatchSystem.optional(),
  /** Stands for its project, which only its home keeps pilots for. */
  project: Count.optional(),
  /** Which of its home's rented machines it may use, and which are kept for it. They mean nothing at any other site. */
  tenancy: Count.optional(),
  renter: Count.optional(),
  /** It has a `workdir`, so it needs a machine that sees its home's folders. */
  inPlace: z.boolean().optional(),
  /** What its machine must be able to do. */
  needs: Capabilities.optional(),
  /** It is for a rented machine, and not for the site's own. */
  rentedOnly: z.boolean().optional(),
})
export type Shape = z.infer<typeof Shape>

const Question = z.object({
  round: Count,
  /** The asker has closed every round below this one, so offers made for them are void. */
  oldestRound: Count,
  shape: Shape,
  count: Positive,
  /** How many sites hear this question. */
  asked: Positive,
})

export const Request = Question.extend({
  type: z.literal('request'),
  /** A later start is of no use, and is declined. A home asks only itself in this way. */
  onlyNow: z.boolean().optional(),
})
export type Request = z.infer<typeof Request>

/** A host looks for a better place for queued tasks. Only a site that beats `waitMs` answers. */
export const Inform = Question.extend({
  type: z.literal('inform'),
  waitMs: Milliseconds,
  /** How long the oldest of the tasks has waited so far. */
  waitedMs: Milliseconds.optional(),
  /** The name of the tasks' home, which is the site that would be lent to. */
  home: Name,
  /** Asks a site that cannot start them all now to send a vacancy with this topic when it has room. */
  topic: Count.optional(),
})
export type Inform = z.infer<typeof Inform>

/** Inform me again about these: there may be room now. */
export const Vacancy = z.object({ type: z.literal('vacancy'), topics: page(Count) })
export type Vacancy = z.infer<typeof Vacancy>

export const Wave = z.object({ count: Positive, startMs: Milliseconds })
export type Wave = z.infer<typeof Wave>

export const Offer = z.object({
  /** How many tasks would start when, soonest first. */
  waves: page(Wave, 1).refine(
    (waves) => waves.reduce((sum, { count }) => sum + count, 0) <= LIMITS.attemptsPerMessage,
    'expected no more tasks than a message holds',
  ),
  /** How many such tasks the site could run at once for the asker. */
  slots: Positive,
  /** How much room the first task would leave, on a coarse scale from 0 (none). */
  slack: Count,
  /** In answer to an inform: how long the inputs would take to get here from their home. */
  stagingMs: Milliseconds.optional(),
})
export type Offer = z.infer<typeof Offer>

/** The highest placement number that the host has had from this home. It shows a home that it was restored. */
const Seen = Count.max(PEER_LIMITS.placementNumber)

export const Accept = z.object({ type: z.literal('accept'), round: Count, offer: Offer, seen: Seen })
export type Accept = z.infer<typeof Accept>

export const Refusal = z.object({
  /** `stopped` is about one job, so it answers only an assignment. */
  reason: z.enum(['cannot-fit', 'not-lending', 'over-quota', 'too-busy', 'stopped']).catch('too-busy'),
  detail: z.string().max(LIMITS.reasonLength),
})
export type Refusal = z.infer<typeof Refusal>

export const Decline = Refusal.extend({ type: z.literal('decline'), round: Count })
export type Decline = z.infer<typeof Decline>

/** What the tasks of a placement share. `{NAME}` and `{index}` are still to be filled in. */
export const Template = z.object({
  ...TaskSoftware.shape,
  ...TaskMounts.shape,
  command: boundedList(Argument, LIMITS.commandArguments, 1).optional(),
  script: PlainText.max(LIMITS.scriptLength).optional(),
  env: Variables,
  secrets: boundedList(SecretName, LIMITS.secrets).optional(),
  inputs: Inputs,
  outputs: boundedList(OutputPattern, LIMITS.outputPatterns).optional(),
  linkTargets: z.boolean().optional(),
  /** Honoured only for a site's own jobs. */
  workdir: PlainText.optional(),
  batch: BatchOptions.extend({ options: boundedList(Argument, LIMITS.batchOptions) }).optional(),
  batchScript: BatchScript.extend({
    args: boundedList(Argument, LIMITS.commandArguments).optional(),
    allocation: boundedRecord(ShellName, Argument, LIMITS.fieldsPerObject).optional(),
    functions: boundedRecord(ShellName, Argument, LIMITS.fieldsPerObject).optional(),
  }).optional(),
  /** A worker's silence is no reason to give these tasks up. */
  patient: z.boolean().optional(),
  checkpoint: CheckpointTerms.optional(),
  /** From the warning until they are killed, if their user counts on that. */
  graceMs: z
    .number()
    .min(0)
    .max(1000 * LIMITS.graceSeconds)
    .optional(),
})
export type Template = z.infer<typeof Template>

export const AssignedTask = z.object({
  /** The task's position in its job, from 0. `index` is what its user calls it. */
  task: Count,
  index: Count,
  attempt: Positive,
  parameters: Variables.optional(),
  /** Inputs beyond the template's. */
  inputs: Inputs.optional(),
  /** Later steps need its outputs, so they are worth keeping beside the inputs. */
  feeds: z.boolean().optional(),
  /** The task has moved often enough, and stays for a good while. */
  pinned: z.boolean().optional(),
  /** How long it has already waited for this attempt, in other queues. */
  waitedMs: Milliseconds.optional(),
  /** It is stopped after this long, if that is before its limit: its job has a cap at this site. */
  allowedMs: Milliseconds.optional(),
  /** The last so many of `inputs` are its checkpoint, which has taken this much of its time limit. */
  resumes: z.object({ entries: Positive, usedMs: Milliseconds }).optional(),
})
export type AssignedTask = z.infer<typeof AssignedTask>

/** Where a job may run. Without `only`, at any site that is not in `except` and can do all that the job `needs`. */
export const SiteFilter = z.object({
  only: page(Word).optional(),
  except: page(Word).optional(),
  needs: Capabilities.optional(),
})
export type SiteFilter = z.infer<typeof SiteFilter>

/** The home has closed every placement at this host below this number. */
const Floor = PlacementNumber

export const Assign = z.object({
  type: z.literal('assign'),
  /** Counts up from 1 for each pair of home and host. A host takes each number at most once. */
  placement: PlacementNumber,
  floor: Floor,
  job: JobOrStageId,
  /** Who submitted it, by their name at the home. */
  user: Name,
  shape: Shape,
  template: Template,
  tasks: page(AssignedTask, 1),
  sites: SiteFilter,
  /** The offer that this takes up: the round, and the site that asked. */
  offer: z.object({ asker: SiteId, round: Count }).optional(),
  /** The host refuses tasks that it no longer expects to start within this time. */
  startWithinMs: Milliseconds.optional(),
})
export type Assign = z.infer<typeof Assign>

export const AttemptKey = z.object({ job: JobOrStageId, placement: PlacementNumber, task: Count })
export type AttemptKey = z.infer<typeof AttemptKey>

/** The better place that a host found for an attempt that it released. */
export const Referral = z.object({ site: SiteId, round: Count, startMs: Milliseconds })
export type Referral = z.infer<typeof Referral>

/** Phases only move forward, so reports may be repeated and reordered. */
export const AttemptReport = z.discriminatedUnion('phase', [
  AttemptKey.extend({ phase: z.literal('queued') }),
  AttemptKey.extend({ phase: z.literal('running'), checkpoint: Checkpoint.optional() }),
  AttemptKey.extend({
    phase: z.literal('ended'),
    outcome: Outcome,
    referral: Referral.optional(),
    checkpoint: Checkpoint.optional(),
  }),
  /** The host does not hold the attempt and never will: it refused it, or has lost it. */
  AttemptKey.extend({ phase: z.literal('gone'), refusal: Refusal.optional() }),
])
export type AttemptReport = z.infer<typeof AttemptReport>

export const Report = z.object({ type: z.literal('report'), seen: Seen, attempts: page(AttemptReport) })
export type Report = z.infer<typeof Report>

/** Asks for a report on these attempts. Even an empty check is answered. */
export const Check = z.object({
  type: z.literal('check'),
  floor: Floor,
  /** The highest placement that the host has acknowledged. It shows a host that it was restored. */
  acknowledged: Count,
  attempts: page(AttemptKey),
})
export type Check = z.infer<typeof Check>

/** End these attempts, and report them with their logs. */
export const Cancel = z.object({ type: z.literal('cancel'), attempts: page(AttemptKey) })
export type Cancel = z.infer<typeof Cancel>

/** The home needs nothing more of these attempts: end and delete them. */
export const Settle = z.object({ type: z.literal('settle'), attempts: page(AttemptKey) })
export type Settle = z.infer<typeof Settle>

/** The home has this checkpoint of the attempt, or does not want it. The host may offer the next. */
export const Checkpointed = AttemptKey.extend({ type: z.literal('checkpointed'), number: Positive })
export type Checkpointed = z.infer<typeof Checkpointed>

/** Their user has deleted these jobs: leave nothing of them. The home repeats this until it hears `deleted`. */
export const Delete = z.object({ type: z.literal('delete'), jobs: boundedList(JobId, LIMITS.attemptsPerMessage) })
export type Delete = z.infer<typeof Delete>

export const Deleted = Delete.extend({ type: z.literal('deleted') })

/** The share of a bag that the host may expect in all. It keeps at most `keepQueued` waiting, and releases the rest. */
export const Objective = z.object({
  type: z.literal('objective'),
  job: JobOrStageId,
  objective: Count.optional(),
  keepQueued: Count,
})
export type Objective = z.infer<typeof Objective>

export const PeerMessage = z.discriminatedUnion('type', [
  Request,
  Inform,
  Vacancy,
  Accept,
  Decline,
  Assign,
  Report,
  Check,
  Cancel,
  Settle,
  Checkpointed,
  Delete,
  Deleted,
  Objective,
])
export type PeerMessage = z.infer<typeof PeerMessage>
