/** The rules of a job spec that span several fields. */

import { sizeConflict } from './goals.ts'
import type { JobFields, SpecInput, StepSpec } from './job-fields.ts'
import { countTasks, inputsOfStep } from './job-parts.ts'
import { LIMITS } from './limits.ts'
import { mountConflicts } from './mount-conflicts.ts'
import { parametersOf, placeholderConflicts } from './placeholders.ts'
import { type Conflict, graphConflicts, roundsOf } from './steps.ts'
import { excessOfInputs, treeProblems } from './tree.ts'

export function* conflictsOf(spec: JobFields): Generator<Conflict> {
  if (spec.steps) return yield* workflowConflicts(spec, Object.entries(spec.steps))
  if (spec.repeat) yield [['repeat'], 'only steps can be repeated: add steps, or use array']
  yield* taskConflicts(spec, spec, 'job')
  yield* softwareConflicts(spec)
  yield* mountConflicts(spec)
  yield* placeholderConflicts(spec, false)
}

const OF_STEPS_ONLY = ['command', 'script', 'batchScript', 'array', 'sweep', 'size', 'outputs'] as const

/** What a spec is expected to hold. One that has not been checked may hold anything there. */
interface Unchecked {
  env?: object
  requires?: { labels?: object }
  steps?: Record<string, { array?: unknown } | null>
}

/** The limits that the steps pass only together. It is safe to ask before the fields are checked, which takes long. */
export function excessOfSteps({ env, requires, steps = {} }: Unchecked): string | undefined {
  const all = Object.values(steps)
  const size = (fields: unknown): number => (typeof fields === 'object' ? Object.keys(fields ?? {}).length : 0)
  if ((size(env) + size(requires?.labels)) * all.length > LIMITS.needsPerJob) {
    return 'too many steps share too many variables and labels: set them in the steps that need them'
  }
  const arraysLength = all.reduce((sum, step) => sum + (typeof step?.array === 'string' ? step.array.length : 0), 0)
  if (arraysLength <= LIMITS.notationLength) return undefined
  return `their arrays are longer than ${LIMITS.notationLength} characters in all: write ranges, as in 1-100`
}

function* workflowConflicts(spec: JobFields, steps: [name: string, step: StepSpec][]): Generator<Conflict> {
  const early = [...graphConflicts(spec), ...outlineConflicts(spec)]
  if (early.length > 0) return yield* early

  const rounds = roundsOf(spec)
  const counts = new Map(steps.map(([name, step]) => [name, countTasks(step)]))
  let total = 0
  for (const [name, step] of steps) {
    const files = {
      workdir: step.workdir ?? spec.workdir,
      inputs: inputsOfStep(spec, step),
      datasets: step.datasets ?? spec.datasets,
      checkpoint: step.checkpoint ?? spec.checkpoint,
    }
    const count = counts.get(name) as number
    total += count * (rounds.get(name) ?? 1)
    for (const conflict of taskConflicts(step, files, 'step')) yield inStep(name, step, conflict)
    const mounted = {
      software: step.software ?? spec.software,
      image: step.image ?? spec.image,
      modules: step.modules ?? spec.modules,
    }
    const [resources, requires] = [
      { ...spec.resources, ...step.resources },
      { ...spec.requires, ...step.requires },
    ]
    for (const conflict of softwareConflicts({ ...mounted, resources, requires })) yield inStep(name, step, conflict)
    const placed = { ...spec, ...step, ...files, ...mounted, resources }
    for (const conflict of mountConflicts(placed)) yield inStep(name, step, conflict)
    const texts = { ...step, env: { ...spec.env, ...step.env } }
    for (const conflict of placeholderConflicts(texts, rounds.has(name))) yield inStep(name, step, conflict)
    for (const conflict of needConflicts(step, files.inputs, count, counts)) yield inStep(name, step, conflict)
    if (rounds.has(name) && parametersOf(step.sweep).some((parameter) => parameter.toLowerCase() === 'round')) {
      yield [['steps', name, 'sweep'], "{round} is a repeated step's own round: rename that parameter"]
    }
  }
  if (total > LIMITS.tasksPerJob) {
    yield [['steps'], `${total} tasks in all are more than the ${LIMITS.tasksPerJob} of one job: split it`]
  }
}

/** Those of the workflow as a whole. Until they are mended, to look at each step could take too long. */
function* outlineConflicts(spec: JobFields): Generator<Conflict> {
  const steps = Object.values(spec.steps ?? {})
  for (const field of OF_STEPS_ONLY) {
    if (spec[field] !== undefined) yield [[field], `a workflow has no ${field} of its own: move it into a step`]
  }
  if (steps.length === 0) yield [['steps'], 'a workflow needs at least one step']
  const inputs = [spec, ...steps].flatMap((part) => part.inputs)
  if (excessOfInputs(inputs) || spec.inputs.length * steps.length > LIMITS.needsPerJob) {
    yield [['steps'], 'the steps have more input files than one job takes: pack them into archives']
  }
  const excess = excessOfSteps(spec)
  if (excess) yield [['steps'], excess]
}

/** Gives a step's conflict its place in the workflow. Inputs and variables that are not its own are the workflow's. */
function inStep(name: string, { inputs, env }: StepSpec, [path, message]: Conflict): Conflict {
  if (path[0] === 'env' && !Object.hasOwn(env, String(path[1]))) return [path, message]
  const shared = path[0] === 'inputs' ? Number(path[1]) - inputs.length : -1
  return [shared >= 0 ? ['inputs', shared] : ['steps', name, ...path], message]
}

function* needConflicts(
  step: StepSpec,
  inputs: SpecInput[],
  own: number,
  counts: Map<string, number>,
): Generator<Conflict> {
  for (const [at, { step: name, taskByTask }] of step.needs.entries()) {
    const other = counts.get(name)
    if (taskByTask && own !== other) {
      yield [['needs', at], `task by task takes steps of one size, but this has ${own} tasks and ${name} has ${other}`]
    }
  }
  if (inputs.length === 0) return
  const needed = new Set(step.needs.map((need) => need.step))
  for (const [at, { path }] of inputs.entries()) {
    const [folder = '', index] = path.split('/')
    if (needed.has(folder) && (index === undefined || /^\d+$/.test(index))) {
      yield [['inputs', at], `${path} is in the way of what the step ${folder} makes: rename one`]
    }
  }
}

/** `workdir` and `inputs` come apart, as a step may have them from its workflow. */
function* taskConflicts(
  spec: JobFields | StepSpec,
  { workdir, inputs, datasets = [], checkpoint }: Pick<JobFields, 'workdir' | 'inputs' | 'datasets' | 'checkpoint'>,
  what: 'job' | 'step',
): Generator<Conflict> {
  if (!spec.command && !spec.script) yield [['command'], `a ${what} needs a command or a script`]
  if (spec.command && spec.script) yield [['script'], 'give command or script, not both']
  if (spec.batchScript && !spec.script) yield [['batchScript'], 'this describes a script: give one, or remove it']
  if (spec.command?.[0] === '') yield [['command', 0], "the program's name is empty"]
  if (spec.array && spec.sweep) yield [['sweep'], 'give array or sweep, not both']
  if (workdir && (inputs.length > 0 || spec.outputs)) {
    yield [
      ['workdir'],
      `a ${what} with workdir runs in place, so no files travel: remove inputs and outputs, or workdir`,
    ]
  }
  if (workdir && checkpoint) {
    const fix = 'remove checkpoint, or workdir'
    yield [['checkpoint'], `a ${what} with workdir runs in place, so no checkpoint travels: ${fix}`]
  }
  if (datasets.length > 0) yield* datasetConflicts(datasets, spec, { workdir, inputs })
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
  const excess = excessOfInputs(inputs)
  if (excess) return yield [['inputs'], `a job takes at most ${excess}: pack them into an archive`]
  for (const { at, message } of treeProblems(inputs)) yield [['inputs', at], message]
}

function* softwareConflicts(
  spec: Pick<JobFields, 'software' | 'image' | 'modules' | 'resources' | 'requires'>,
): Generator<Conflict> {
  const { software = [], image, modules, resources, requires } = spec
  if (image && modules?.length) {
    yield [['modules'], "a site's modules are built for its own system, and not for an image: leave one of the two out"]
  }
  const mounted = [...(image ? [{ ...image, path: image.name }] : []), ...software]
  if (mounted.length === 0) return
  const field = image ? 'image' : 'software'
  if ((resources.nodes ?? 1) > 1) {
    yield [[field], `only one of a task's machines would have its ${field}: leave that out, or ask for one machine`]
  }
  const arch = requires.arch ?? mounted.find((each) => each.arch)?.arch
  const odd = mounted.find((each) => each.arch && each.arch !== arch)
  if (odd) yield [[field], `${odd.path} is for ${odd.arch}, and the rest of the job for ${arch}: leave one of them out`]
}

function* datasetConflicts(
  datasets: string[],
  spec: JobFields | StepSpec,
  { workdir, inputs }: Pick<JobFields, 'workdir' | 'inputs'>,
): Generator<Conflict> {
  if (workdir)
    yield [['datasets'], "a dataset appears in the task's own folder, and a task with workdir has none: remove one"]
  if ((spec.resources.nodes ?? 1) > 1)
    yield [['datasets'], "only one of a task's machines would see a dataset: ask for one machine"]
  const steps = 'needs' in spec ? spec.needs.map(({ step }) => step) : []
  const taken = new Set([...inputs.map(({ path }) => path.split('/')[0]), ...steps])
  const clash = datasets.find((name) => taken.has(name))
  if (clash)
    yield [
      ['datasets'],
      `the dataset ${clash} and an input would both be ${clash} in the task's folder: rename the input`,
    ]
}

function* sweepConflicts(sweep: NonNullable<JobFields['sweep']>): Generator<Conflict> {
  const names = parametersOf(sweep)
  if (names.length === 0) yield [['sweep'], 'a sweep needs at least one parameter']
  if (names.length > LIMITS.sweepParameters)
    yield [['sweep'], `a sweep has at most ${LIMITS.sweepParameters} parameters`]
  if (names.includes('index')) yield [['sweep'], "{index} is the task's own index: rename that parameter"]
  if (new Set(names.map((name) => name.toUpperCase())).size < names.length) {
    yield [['sweep'], 'two parameters differ only in case, and would share one PEERBATCH_PARAM_ variable: rename one']
  }
  if (!Array.isArray(sweep)) return
  const odd = sweep.findIndex(
    (row) => Object.keys(row).length !== names.length || !names.every((name) => Object.hasOwn(row, name)),
  )
  if (odd >= 0) yield [['sweep', odd], `every row needs the parameters of the first: ${names.join(', ')}`]
}
