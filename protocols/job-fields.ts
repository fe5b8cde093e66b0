/** The fields of a job spec, each with the spellings that users may write. */

import { z } from 'zod'
import { parseArray } from './array-notation.ts'
import { BatchScript } from './batch-script.ts'
import { CheckpointField, Grace } from './checkpoint.ts'
import { Usd } from './cloud.ts'
import { Deliver } from './delivery.ts'
import { InputEntry } from './files.ts'
import { Goal, SiteCaps, Size } from './goals.ts'
import { JobId, SiteName } from './ids.ts'
import { LIMITS } from './limits.ts'
import { AbsolutePath, Mounts } from './mounts.ts'
import { Argument, DurationSeconds, notation, PlainText, Scalar, SizeMiB, VariableName } from './notation.ts'
import { SecretName } from './secrets.ts'
import { Image, Modules, SoftwareList } from './software.ts'
import { Needs, Repeat, StepName } from './steps.ts'
import { parseDeadline } from './units.ts'

const Word = Scalar.pipe(z.string().max(LIMITS.nameLength))
const atMost = (count: number): z.core.$ZodCheck<object> =>
  z.refine((fields) => Object.keys(fields).length <= count, `has too many entries: the limit is ${count}`)
export const ProjectName = Scalar.pipe(z.string().min(1).max(LIMITS.nameLength))

export const Labels = z.record(z.string().min(1).max(LIMITS.nameLength), Word).check(atMost(LIMITS.labels))

const SPELLINGS = [
  ['memory', 'memoryMiB'],
  ['disk', 'diskMiB'],
  ['time', 'timeSeconds'],
] as const

const CanonicalResources = z.strictObject({
  cpus: z.int().positive().optional(),
  memoryMiB: z.int().nonnegative().optional(),
  gpus: z.int().nonnegative().optional(),
  gpuType: Word.optional(),
  diskMiB: z.int().nonnegative().optional(),
  timeSeconds: z.number().positive().max(LIMITS.timeSeconds).optional(),
  nodes: z.int().positive().optional(),
})

export const Resources = CanonicalResources.extend({
  memory: SizeMiB.optional(),
  disk: SizeMiB.optional(),
  time: DurationSeconds.pipe(z.number().max(LIMITS.timeSeconds, 'expected at most ten years')).optional(),
}).transform((written, context): z.infer<typeof CanonicalResources> => {
  const { memory: _memory, disk: _disk, time: _time, ...canonical } = written
  for (const [spelled, numeric] of SPELLINGS) {
    if (written[spelled] === undefined) continue
    if (numeric in canonical) {
      context.addIssue({ code: 'custom', path: [spelled], message: `give ${spelled} or ${numeric}, not both` })
    }
    canonical[numeric] = written[spelled]
  }
  return canonical
})
export type Resources = z.infer<typeof Resources>

/** Sites use Node's names, and people also use those that `uname` prints. */
const NODE_NAMES = new Map(Object.entries({ x86_64: 'x64', amd64: 'x64', aarch64: 'arm64', macos: 'darwin' }))
const PlatformName = z
  .string()
  .toLowerCase()
  .min(1)
  .max(LIMITS.nameLength)
  .transform((name) => NODE_NAMES.get(name) ?? name)

const Requirements = z.strictObject({
  os: PlatformName.optional(),
  arch: PlatformName.optional(),
  labels: Labels.optional(),
})

export const Placement = z.strictObject({
  sites: z
    .union([z.literal('any'), z.array(SiteName).min(1).max(LIMITS.sitesNamed)], {
      error: 'expected "any", or a list such as [lab, hpc]',
    })
    .optional(),
  excludeSites: z.array(SiteName).max(LIMITS.sitesNamed).optional(),
  cloud: z.enum(['never', 'private', 'any']).optional(),
})
export type Placement = z.infer<typeof Placement>

export const SpecInput = z.strictObject({
  ...InputEntry.omit({ sizeBytes: true }).shape,
  pattern: z
    .string()
    .max(LIMITS.pathLength)
    .optional()
    .describe('Such as data/{fold}.csv: only tasks for which it names this file, or a folder above it, get the file'),
  indexes: z.array(z.int().nonnegative()).min(1).optional().describe('Only the tasks with these indexes get the file'),
})
export type SpecInput = z.infer<typeof SpecInput>

export const DatasetName = Scalar.pipe(
  z
    .string()
    .max(LIMITS.nameLength)
    .regex(/^[A-Za-z0-9][\w.+-]*$/, 'a dataset is named with letters, digits and . _ + -, and is no path'),
)

export const OutputPattern = PlainText.min(1)
  .max(LIMITS.pathLength)
  .refine(
    (pattern) => !pattern.startsWith('/') && !pattern.split('/').includes('..'),
    'outputs come from inside the task folder: give a relative pattern without ".."',
  )

/** Lists of values, of which every combination is a task; or rows, of which each is a task. */
const Sweep = z.union(
  [z.record(VariableName, z.array(Argument).min(1)), z.array(z.record(VariableName, Argument)).min(1)],
  { error: 'expected lists of values, as in { c: [1, 2] }, or a list of rows, as in [{ c: 1 }, { c: 2 }]' },
)

export const BatchSystem = z.enum(['slurm', 'gridengine', 'htcondor'])
export type BatchSystem = z.infer<typeof BatchSystem>

/** Arguments for the submit command of the home's own batch system, if it is of this kind. No other site sees them. */
export const BatchOptions = z.strictObject({
  system: BatchSystem,
  options: z.array(Argument).max(LIMITS.batchOptions),
})

/** A time after submission, or a date and time with its zone. It stays text, so that a duration counts from submission. */
export const Deadline = notation((text) => parseDeadline(text) && text)

const AwaitedJob = z.strictObject({
  job: JobId,
  when: z.enum(['succeeded', 'ended', 'failed', 'started']).default('succeeded'),
})
export type AwaitedJob = z.infer<typeof AwaitedJob>

/** Other jobs of the same home, all of which must come this far before any task is placed. */
const After = z
  .array(
    z.union([JobId.transform((job): AwaitedJob => ({ job, when: 'succeeded' })), AwaitedJob], {
      error: 'expected a job id, or { job, when } with when one of succeeded, ended, failed and started',
    }),
  )
  .max(LIMITS.jobsAwaited)

const Retries = z.int().nonnegative().max(LIMITS.retries)
const WhenUnreachable = z.enum(['rerun', 'wait'])

/** What a job, or one step of it, runs. */
const TaskFields = z.strictObject({
  command: z
    .array(Argument, {
      error: ({ code }) =>
        code === 'invalid_type' ? 'expected a list, as in [python3, train.py]; for shell text use script' : undefined,
    })
    .min(1)
    .max(LIMITS.commandArguments)
    .optional(),
  script: PlainText.min(1).max(LIMITS.scriptLength).optional(),
  env: z.record(VariableName, Argument).check(atMost(LIMITS.variables)).default({}),
  secrets: z.array(SecretName).max(LIMITS.secrets).optional(),
  notify: Scalar.pipe(z.string().min(1).max(LIMITS.notifyLength)).optional(),
  inputs: z.array(SpecInput).max(LIMITS.entriesPerTree).default([]),
  outputs: z.array(OutputPattern).max(LIMITS.outputPatterns).optional(),
  workdir: PlainText.startsWith('/', 'expected an absolute path').max(LIMITS.pathLength).optional(),
  mounts: Mounts.optional().describe(
    "Absolute paths, each with the file or folder of the task's folder that appears there, writable, as in `{ /home/ann/project: . }`. One that is no input starts as an empty folder",
  ),
  cwd: AbsolutePath.optional().describe(
    "Where the task starts: a folder within its mounts, or in its image. Omitted: the task's folder",
  ),
  deliver: Deliver.optional().describe(
    "Where at home each task's outputs are written, with its user's rights, before the task counts as ended, as in `[{ to: /home/ann/project }]`",
  ),
  datasets: z.array(DatasetName).max(LIMITS.datasets).optional(),
  software: SoftwareList.optional(),
  image: Image.optional(),
  modules: Modules.optional(),
  checkpoint: CheckpointField.optional(),
  grace: Grace.optional(),
  resources: Resources.default({}),
  requires: Requirements.default({}),
  array: notation((text) => parseArray(text) && text).optional(),
  sweep: Sweep.optional(),
  size: Size.optional(),
  maxParallel: z.int().positive().optional(),
  retries: Retries.optional(),
  whenUnreachable: WhenUnreachable.optional(),
  placement: Placement.default({}),
  batch: BatchOptions.optional(),
  batchScript: BatchScript.omit({ name: true, indexes: true }).strict().optional(),
})

export const StepFields = TaskFields.extend({ needs: Needs.default([]) })
export type StepSpec = z.infer<typeof StepFields>

/** The fields of a spec, before the rules that span several. Job files swap in their own `inputs`. */
export const JobFields = z.strictObject({
  name: Scalar.pipe(z.string().min(1).max(LIMITS.nameLength)).optional(),
  ...TaskFields.shape,
  retries: Retries.default(0),
  whenUnreachable: WhenUnreachable.default('rerun'),
  steps: z.record(StepName, StepFields).optional(),
  repeat: Repeat.optional(),
  project: ProjectName.optional(),
  after: After.optional(),
  deadline: Deadline.optional(),
  budgetUsd: Usd.optional(),
  goal: Goal.optional(),
  siteCaps: SiteCaps.optional(),
})
export type JobFields = z.infer<typeof JobFields>
