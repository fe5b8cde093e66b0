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
  cpus: z.int().positive().optional().describe('CPUs'),
  memoryMiB: z.int().nonnegative().optional().describe('`memory` as a number'),
  gpus: z.int().nonnegative().optional().describe('GPUs'),
  gpuType: Word.optional().describe('The type of GPU, as the site names it'),
  diskMiB: z.int().nonnegative().optional().describe('`disk` as a number'),
  timeSeconds: z.number().positive().max(LIMITS.timeSeconds).optional().describe('`time` as a number'),
  nodes: z.int().positive().optional().describe('How many machines a task spans, on a Slurm runner'),
})

export const Resources = CanonicalResources.extend({
  memory: SizeMiB.optional().describe('Memory, such as `4G`'),
  disk: SizeMiB.optional().describe('Disk space for what the task writes and prints'),
  time: DurationSeconds.pipe(z.number().max(LIMITS.timeSeconds, 'expected at most ten years'))
    .optional()
    .describe('The time limit, such as `2h30m`'),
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
  os: PlatformName.optional().describe('Such as `linux`'),
  arch: PlatformName.optional().describe('Such as `x64` or `arm64`'),
  labels: Labels.optional().describe("Names and values that must be among the site's `labels`"),
})

export const Placement = z.strictObject({
  sites: z
    .union([z.literal('any'), z.array(SiteName).min(1).max(LIMITS.sitesNamed)], {
      error: 'expected "any", or a list such as [lab, hpc]',
    })
    .optional()
    .describe('The sites that may run it: `any`, or a list of names'),
  excludeSites: z.array(SiteName).max(LIMITS.sitesNamed).optional().describe('Sites that may not run it'),
  cloud: z
    .enum(['never', 'private', 'any'])
    .optional()
    .describe(
      "Whether it may run on rented instances. `private` allows only those behind the site's VPN. Omitted: `any`",
    ),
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
  system: BatchSystem.describe('The options apply only to a runner of this kind'),
  options: z.array(Argument).max(LIMITS.batchOptions).describe('The arguments'),
})

/** A time after submission, or a date and time with its zone. It stays text, so that a duration counts from submission. */
export const Deadline = notation((text) => parseDeadline(text) && text)

const AwaitedJob = z.strictObject({
  job: JobId.describe('Its id'),
  when: z.enum(['succeeded', 'ended', 'failed', 'started']).default('succeeded').describe('How far it must have come'),
  taskByTask: z
    .boolean()
    .optional()
    .describe('With succeeded or ended: each task of an array waits only for the task that has its index'),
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

const Retries = z.int().nonnegative().max(LIMITS.retries).describe("Further attempts after a task's own failure")
const WhenUnreachable = z
  .enum(['rerun', 'wait'])
  .describe('When a host stays silent: run its tasks elsewhere, or wait for it')

/** What a job, or one step of it, runs. */
const TaskFields = z.strictObject({
  command: z
    .array(Argument, {
      error: ({ code }) =>
        code === 'invalid_type' ? 'expected a list, as in [python3, train.py]; for shell text use script' : undefined,
    })
    .min(1)
    .max(LIMITS.commandArguments)
    .optional()
    .describe('A program and its arguments, as a list. No shell is involved'),
  script: PlainText.min(1).max(LIMITS.scriptLength).optional().describe("A script's text, instead of `command`"),
  env: z.record(VariableName, Argument).check(atMost(LIMITS.variables)).default({}).describe('Environment variables'),
  secrets: z
    .array(SecretName)
    .max(LIMITS.secrets)
    .optional()
    .describe('Names of variables to take from your shell. Their values are shown nowhere'),
  notify: Scalar.pipe(z.string().min(1).max(LIMITS.notifyLength))
    .optional()
    .describe("Text for the site's notify command, such as an email address"),
  inputs: z.array(SpecInput).max(LIMITS.entriesPerTree).default([]).describe("Files to copy into each task's folder"),
  outputs: z
    .array(OutputPattern)
    .max(LIMITS.outputPatterns)
    .optional()
    .describe('Globs of the files to bring home. Omitted: every new or changed file'),
  linkTargets: z
    .boolean()
    .optional()
    .describe("Also bring home what the links among `outputs` point to in the task's folder, be it an input"),
  workdir: PlainText.startsWith('/', 'expected an absolute path')
    .max(LIMITS.pathLength)
    .optional()
    .describe('Run in this folder, at home only, with no `inputs` or `outputs`'),
  mounts: Mounts.optional().describe(
    "Absolute paths, each with the file or folder of the task's folder that appears there, writable, as in `{ /home/ann/project: . }`. One that is no input starts as an empty folder",
  ),
  cwd: AbsolutePath.optional().describe(
    "Where the task starts: a folder within its mounts, or in its image. Omitted: the task's folder",
  ),
  deliver: Deliver.optional().describe(
    "Where at home each task's outputs are written, with its user's rights, before the task counts as ended, as in `[{ to: /home/ann/project }]`",
  ),
  datasets: z
    .array(DatasetName)
    .max(LIMITS.datasets)
    .optional()
    .describe('Folders that the site must have under these names'),
  software: SoftwareList.optional().describe('Environments and folders of programs to send along'),
  image: Image.optional().describe('The container image to run in'),
  modules: Modules.optional().describe('Environment modules that the site must have, loaded in this order'),
  checkpoint: CheckpointField.optional().describe(
    'Lets a later attempt resume from saved files. See docs/checkpoints.md',
  ),
  grace: Grace.optional().describe('The time from SIGTERM to SIGKILL. Omitted: 30s with `checkpoint`, else 2s'),
  resources: Resources.default({}).describe('What each task needs'),
  requires: Requirements.default({}).describe('What a machine must have'),
  array: notation((text) => parseArray(text) && text)
    .optional()
    .describe('A task for each index: `1-1000`, `0-99:2` or `1,5,10-20`. Append `%50` to run 50 at a time'),
  sweep: Sweep.optional().describe(
    'Lists of values, with a task for each combination; or a row for each task, as in `[{ c: 1 }, { c: 2 }]`',
  ),
  size: Size.optional().describe(
    'What a task\'s run time is proportional to: a parameter, as in `"{cells}"`, or a list of numbers',
  ),
  maxParallel: z.int().positive().optional().describe('How many tasks may run at once'),
  retries: Retries.optional(),
  whenUnreachable: WhenUnreachable.optional(),
  placement: Placement.default({}).describe('Where tasks may run'),
  batch: BatchOptions.optional().describe("Arguments for the submit command of the home's own batch system"),
  batchScript: BatchScript.omit({ name: true, indexes: true, taskNumber: true })
    .strict()
    .optional()
    .describe("What `submit` makes of a batch script's directives"),
})

export const StepFields = TaskFields.extend({
  needs: Needs.default([]).describe('In a step: the steps that must succeed first, by name or with options'),
})
export type StepSpec = z.infer<typeof StepFields>

/** The fields of a spec, before the rules that span several. Job files swap in their own `inputs`. */
export const JobFields = z.strictObject({
  name: Scalar.pipe(z.string().min(1).max(LIMITS.nameLength)).optional().describe('A name to show in lists'),
  ...TaskFields.shape,
  retries: Retries.default(0),
  whenUnreachable: WhenUnreachable.default('rerun'),
  steps: z
    .record(StepName, StepFields)
    .optional()
    .describe('Makes the job a workflow. Each named step takes the fields of a job. See docs/workflows.md'),
  repeat: Repeat.optional().describe('Steps to repeat as a group, or a list of such groups'),
  project: ProjectName.optional().describe('Use the pilots that the home keeps for this project'),
  after: After.optional().describe('Jobs of the same home that must come first, by id or with options'),
  deadline: Deadline.optional().describe('When the job should have ended. Missing it cancels nothing'),
  budgetUsd: Usd.optional().describe('The most to spend on instances, in US dollars. Omitted: nothing is rented'),
  goal: Goal.optional().describe('How to spend the budget. Omitted: `cheapest`. See docs/deadlines.md'),
  siteCaps: SiteCaps.optional().describe('The most CPU time to use at each site, as in `{ hpc: 500h }`'),
})
export type JobFields = z.infer<typeof JobFields>
