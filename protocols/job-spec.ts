/**
 * The job spec. `JobSpec` reads every spelling that users may write and yields the canonical form,
 * which it also accepts unchanged.
 */
import { z } from 'zod'
import { parseArray } from './array-notation.ts'
import { BatchScript } from './batch-script.ts'
import { Usd } from './cloud.ts'
import { InputPath } from './files.ts'
import { Goal, SiteCaps, Size, sizeConflict } from './goals.ts'
import { JobId, Sha256, SiteName } from './ids.ts'
import { LIMITS } from './limits.ts'
import { DurationSeconds, notation, PlainText, Scalar, SizeMiB } from './notation.ts'
import { type Conflict, graphConflicts, Needs, Repeat, roundsOf, StepName } from './steps.ts'
import { parseDeadline } from './units.ts'

export const Argument = Scalar.pipe(z.string().max(LIMITS.argumentLength))
export const VariableName = z
  .string()
  .max(LIMITS.nameLength)
  .regex(/^[A-Za-z_][A-Za-z0-9_]*$/, 'a name is letters, digits and underscores, and does not start with a digit')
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
  .min(1)
  .max(LIMITS.nameLength)
  .toLowerCase()
  .transform((name) => NODE_NAMES.get(name) ?? name)

export const Requirements = z.strictObject({
  os: PlatformName.optional(),
  arch: PlatformName.optional(),
  labels: Labels.optional(),
})
export type Requirements = z.infer<typeof Requirements>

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
  path: InputPath,
  sha256: Sha256,
  executable: z.boolean().optional(),
  pattern: z
    .string()
    .max(LIMITS.pathLength)
    .optional()
    .describe('Such as data/{fold}.csv: only tasks for which it names this file, or a folder above it, get the file'),
})
export type SpecInput = z.infer<typeof SpecInput>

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
export type BatchOptions = z.infer<typeof BatchOptions>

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
  inputs: z.array(SpecInput).max(LIMITS.inputFilesPerJob).default([]),
  outputs: z.array(OutputPattern).max(LIMITS.outputPatterns).optional(),
  workdir: PlainText.startsWith('/', 'expected an absolute path').max(LIMITS.pathLength).optional(),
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
export type JobSpec = z.infer<typeof JobFields>

const CONFLICTS_TOLD = 100

export const JobSpec = JobFields.superRefine((spec, context) => {
  const found = spec.steps ? workflowConflicts(spec, spec.steps) : conflicts(spec)
  for (const [path, message] of found) {
    context.addIssue({ code: 'custom', path, message })
    if (context.issues.length >= CONFLICTS_TOLD) return
  }
})
/** A spec in any spelling that `job.submit` accepts. */
export type JobSpecInput = z.input<typeof JobSpec>

/** One step as a job. It has what its workflow sets beside `steps`, unless it says otherwise. */
export function specOfStep({ steps = {}, repeat: _repeat, after: _after, ...shared }: JobSpec, name: string): JobSpec {
  const { needs: _needs, ...step } = steps[name] as StepSpec
  const given = Object.entries(step).filter(([, value]) => value !== undefined)
  return {
    ...shared,
    ...Object.fromEntries(given),
    env: { ...shared.env, ...step.env, PEERBATCH_STEP: name },
    // The workflow's own inputs do not keep a step from running in place.
    inputs: step.workdir ? step.inputs : [...step.inputs, ...shared.inputs],
    resources: overlaid(shared.resources, step.resources),
    requires: {
      ...overlaid(shared.requires, step.requires),
      ...(shared.requires.labels && { labels: { ...shared.requires.labels, ...step.requires.labels } }),
    },
    placement: overlaid(shared.placement, step.placement),
  }
}

/** A field that is left empty counts as left out. */
function overlaid<T extends object>(below: T, above: T): T {
  return { ...below, ...Object.fromEntries(Object.entries(above).filter(([, value]) => value !== undefined)) }
}

/** Those of the job and of its steps. */
export function allInputs({ inputs, steps = {} }: JobSpec): SpecInput[] {
  return [...inputs, ...Object.values(steps).flatMap((step) => step.inputs)]
}

const OF_STEPS_ONLY = ['command', 'script', 'batchScript', 'array', 'sweep', 'size', 'outputs'] as const

function* workflowConflicts(spec: JobSpec, steps: Record<string, StepSpec>): Generator<Conflict> {
  const names = Object.keys(steps)
  const early: Conflict[] = [...graphConflicts(spec)]
  for (const field of OF_STEPS_ONLY) {
    if (spec[field] !== undefined) early.push([[field], `a workflow has no ${field} of its own: move it into a step`])
  }
  if (names.length === 0) early.push([['steps'], 'a workflow needs at least one step'])
  if (allInputs(spec).length > LIMITS.inputFilesPerJob || spec.inputs.length * names.length > LIMITS.needsPerJob) {
    early.push([['steps'], 'the steps have more input files than one job takes: pack them into archives'])
  }
  if (Object.keys({ ...spec.env, ...spec.requires.labels }).length * names.length > LIMITS.needsPerJob) {
    early.push([['steps'], 'too many steps share too many variables and labels: set them in the steps that need them'])
  }
  if (early.length > 0) return yield* early

  const rounds = roundsOf(spec)
  for (const [name, step] of Object.entries(steps)) {
    const inStep = (path: Conflict[0]): Conflict[0] =>
      path[0] === 'inputs' && Number(path[1]) >= step.inputs.length
        ? ['inputs', Number(path[1]) - step.inputs.length]
        : ['steps', name, ...path]
    const merged = specOfStep(spec, name)
    for (const [path, message] of conflicts(merged, 'step')) yield [inStep(path), message]
    for (const [path, message] of needConflicts(step, merged.inputs, steps)) yield [inStep(path), message]
    const parameters = Object.keys((Array.isArray(step.sweep) ? step.sweep[0] : step.sweep) ?? {})
    if (rounds.has(name) && parameters.some((parameter) => parameter.toLowerCase() === 'round')) {
      yield [inStep(['sweep']), "{round} is a repeated step's own round: rename that parameter"]
    }
  }
  const count = countTasks(spec)
  if (count > LIMITS.tasksPerJob) {
    yield [['steps'], `${count} tasks in all are more than the ${LIMITS.tasksPerJob} of one job: split it`]
  }
}

function* needConflicts(step: StepSpec, inputs: SpecInput[], steps: Record<string, StepSpec>): Generator<Conflict> {
  for (const [at, { step: name, taskByTask }] of step.needs.entries()) {
    const [own, other] = taskByTask ? [countTasks(step), countTasks(steps[name] ?? {})] : []
    if (own !== other) {
      yield [['needs', at], `task by task takes steps of one size, but this has ${own} tasks and ${name} has ${other}`]
    }
  }
  const needed = new Set(step.needs.map((need) => need.step))
  for (const [at, { path }] of inputs.entries()) {
    const [folder = '', index] = path.split('/')
    if (needed.has(folder) && (index === undefined || /^\d+$/.test(index))) {
      yield [['inputs', at], `${path} is in the way of what the step ${folder} makes: rename one`]
    }
  }
}

function* conflicts(spec: JobSpec, what = 'job'): Generator<Conflict> {
  if (spec.repeat) yield [['repeat'], 'only steps can be repeated: add steps, or use array']
  if (!spec.command && !spec.script) yield [['command'], `a ${what} needs a command or a script`]
  if (spec.command && spec.script) yield [['script'], 'give command or script, not both']
  if (spec.batchScript && !spec.script) yield [['batchScript'], 'this describes a script: give one, or remove it']
  if (spec.command?.[0] === '') yield [['command', 0], "the program's name is empty"]
  if (spec.array && spec.sweep) yield [['sweep'], 'give array or sweep, not both']
  if (spec.workdir && (spec.inputs.length > 0 || spec.outputs)) {
    yield [
      ['workdir'],
      `a ${what} with workdir runs in place, so no files travel: remove inputs and outputs, or workdir`,
    ]
  }
  const count = countTasks(spec)
  if (count > LIMITS.tasksPerJob) {
    yield [
      [spec.array ? 'array' : 'sweep'],
      `${count} tasks are more than the ${LIMITS.tasksPerJob} of one job: split it`,
    ]
  }
  if (spec.sweep) yield* sweepConflicts(spec.sweep)
  const oddSize = spec.size && sizeConflict(spec.size, spec.sweep, count)
  if (oddSize) yield [['size'], oddSize]
  yield* inputConflicts(spec.inputs)
}

function* sweepConflicts(sweep: NonNullable<JobSpec['sweep']>): Generator<Conflict> {
  const names = Object.keys(Array.isArray(sweep) ? (sweep[0] ?? {}) : sweep)
  if (names.length === 0) yield [['sweep'], 'a sweep needs at least one parameter']
  if (names.length > LIMITS.sweepParameters)
    yield [['sweep'], `a sweep has at most ${LIMITS.sweepParameters} parameters`]
  if (names.includes('index')) yield [['sweep'], "{index} is the task's own index: rename that parameter"]
  if (new Set(names.map((name) => name.toUpperCase())).size < names.length) {
    yield [['sweep'], 'two parameters differ only in case, and would share one PEERBATCH_PARAM_ variable: rename one']
  }
  if (!Array.isArray(sweep)) return
  const odd = sweep.findIndex((row) => Object.keys(row).length !== names.length || !names.every((name) => name in row))
  if (odd >= 0) yield [['sweep', odd], `every row needs the parameters of the first: ${names.join(', ')}`]
}

/** Sorted with a slash at its end, a path is followed at once by any that it clashes with. */
function* inputConflicts(inputs: SpecInput[]): Generator<Conflict> {
  const sorted = inputs.map((input, at) => ({ ...input, at, key: `${input.path}/` }))
  sorted.sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
  for (const [position, { path, sha256, at }] of sorted.entries()) {
    const before = sorted[position - 1]
    if (before?.path === path && before.sha256 !== sha256) {
      yield [['inputs', before.at], `two different files would both be ${path}: rename one`]
    } else if (before && path.startsWith(`${before.path}/`)) {
      yield [['inputs', at], `${before.path} would be both a file and a folder: rename one`]
    }
  }
}

export function countTasks(spec: Pick<JobSpec, 'array' | 'sweep' | 'steps' | 'repeat'>): number {
  const { array, sweep, steps } = spec
  if (steps) {
    const rounds = roundsOf(spec)
    return Object.entries(steps).reduce((sum, [name, step]) => sum + countTasks(step) * (rounds.get(name) ?? 1), 0)
  }
  if (array) return parseArray(array).ranges.reduce((sum, range) => sum + range.count, 0)
  if (Array.isArray(sweep)) return sweep.length
  return Object.values(sweep ?? {}).reduce((product, values) => product * values.length, 1)
}
