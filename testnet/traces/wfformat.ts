/** Reads a recorded workflow in WfFormat 1.0 to 1.6, the JSON format of wfcommons.org. */
import { readFileSync, statSync } from 'node:fs'
import { gunzipSync } from 'node:zlib'
import { z } from 'zod'
import { errorMessage, InputError } from '../../node/base/errors.ts'
import { describeIssues } from '../../node/documents/issues.ts'
import { decodeText, whyUnreadable } from '../../node/documents/text-file.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { graphConflicts } from '../../protocols/steps.ts'
import { formatSize } from '../../protocols/units.ts'

const MOST_BYTES = 256 * 2 ** 20

const Ids = z.array(z.string()).default([])
const Bytes = z.number().nonnegative()
const Seconds = z.number().nonnegative().max(LIMITS.timeSeconds)

const Instance = z.object({
  workflow: z.object({
    specification: z.object({
      tasks: z
        .array(z.object({ id: z.string(), parents: Ids, children: Ids, inputFiles: Ids, outputFiles: Ids }))
        .min(1),
      files: z.array(z.object({ id: z.string(), sizeInBytes: Bytes })).default([]),
    }),
    execution: z.object(
      {
        tasks: z.array(z.object({ id: z.string(), runtimeInSeconds: Seconds })),
      },
      { error: 'missing: only a workflow that has run has run times to replay' },
    ),
  }),
})
type Instance = z.infer<typeof Instance>

/** Before 1.5 a task lists its own files and run time, and is known by its name. Before 1.4 no field names its unit. */
const EarlyTask = z
  .object({
    name: z.string(),
    id: z.string().optional(),
    parents: Ids,
    children: Ids,
    runtimeInSeconds: Seconds.optional(),
    runtime: Seconds.optional(),
    files: z
      .array(
        z.object({
          name: z.string(),
          path: z.string().default(''),
          link: z
            .string()
            .toLowerCase()
            .pipe(z.enum(['input', 'output'])),
          sizeInBytes: Bytes.optional(),
          // The schema says KB, but WfCommons' own converter reads bytes.
          size: Bytes.default(0),
        }),
      )
      .default([]),
  })
  .refine((task) => (task.runtimeInSeconds ?? task.runtime) !== undefined, 'it has no run time: add runtimeInSeconds')
const EarlyTasks = z.array(EarlyTask).min(1).optional()
const EarlyInstance = z
  .object({ workflow: z.object({ tasks: EarlyTasks, jobs: EarlyTasks }) })
  .transform(({ workflow }) => upgraded(workflow.tasks ?? workflow.jobs ?? []))

export interface RecordedTask {
  id: string
  runSeconds: number
  parents: Set<string>
  inputs: string[]
  outputs: string[]
}

export interface RecordedWorkflow {
  tasks: Map<string, RecordedTask>
  /** A file that is not listed counts as empty. */
  fileBytes: Map<string, number>
}

export function readWfFormat(path: string): RecordedWorkflow {
  const { specification, execution } = parse(path).workflow
  const refuse = (message: string): never => {
    throw new InputError(`${path}: ${message}`)
  }
  const runSeconds = new Map(execution.tasks.map((task) => [task.id, task.runtimeInSeconds]))
  const tasks = new Map<string, RecordedTask>()
  for (const { id, parents, inputFiles, outputFiles } of specification.tasks) {
    if (tasks.has(id)) refuse(`two tasks have the id "${id}": rename one`)
    tasks.set(id, {
      id,
      runSeconds: runSeconds.get(id) ?? refuse(`task "${id}" has no run time: add it to workflow.execution.tasks`),
      parents: new Set(parents),
      inputs: [...new Set(inputFiles)],
      outputs: [...new Set(outputFiles)],
    })
  }
  // An edge counts even if only one of its ends lists it.
  for (const { id, parents, children } of specification.tasks) {
    const unknown = [...parents, ...children].find((other) => !tasks.has(other))
    if (unknown !== undefined) refuse(`task "${id}" names "${unknown}", which is no task: correct or remove it`)
    for (const child of children) tasks.get(child)?.parents.add(id)
  }
  const steps = [...tasks.values()].map(({ id, parents }) => [id, { needs: [...parents].map((step) => ({ step })) }])
  for (const [, message] of graphConflicts({ steps: Object.fromEntries(steps) })) refuse(message)
  return { tasks, fileBytes: new Map(specification.files.map((file) => [file.id, Math.round(file.sizeInBytes)])) }
}

function upgraded(early: z.infer<typeof EarlyTask>[]): Instance {
  // Some tracers give all the tasks of one program its name, and tell them apart by id.
  const areNamesUnique = new Set(early.map(({ name }) => name)).size === early.length
  const tasks = early.map((task) => ({ ...task, key: areNamesUnique ? task.name : (task.id ?? task.name) }))
  const keysById = new Map(tasks.map(({ id, key }) => [id, key]))
  const keys = new Set(tasks.map(({ key }) => key))
  const keyOf = (other: string): string => (keys.has(other) ? other : (keysById.get(other) ?? other))
  const specified = tasks.map(({ key, parents, children, files }) => {
    const linked = (link: string): string[] =>
      files.flatMap((file) => (file.link === link ? file.path + file.name : []))
    return {
      id: key,
      parents: parents.map(keyOf),
      children: children.map(keyOf),
      inputFiles: linked('input'),
      outputFiles: linked('output'),
    }
  })
  const files = tasks
    .flatMap((task) => task.files)
    .map(({ path, name, size, sizeInBytes = size }) => ({ id: path + name, sizeInBytes }))
  const executed = tasks.map(({ key, runtime = 0, runtimeInSeconds = runtime }) => ({ id: key, runtimeInSeconds }))
  return { workflow: { specification: { tasks: specified, files }, execution: { tasks: executed } } }
}

function parse(path: string): Instance {
  const text = decodeText(path, bytesOf(path))
  let json: { workflow?: { specification?: unknown; tasks?: unknown; jobs?: unknown } } | null
  try {
    json = JSON.parse(text)
  } catch (error) {
    const offset = Number(/position (\d+)/.exec(errorMessage(error))?.[1] ?? Number.NaN)
    const line = Number.isNaN(offset) ? '' : `:${text.slice(0, offset).split('\n').length}`
    throw new InputError(`${path}${line}: this is not JSON (${errorMessage(error)}): give a WfFormat file`)
  }
  const { specification, tasks, jobs } = json?.workflow ?? {}
  const result = (!specification && (tasks || jobs) ? EarlyInstance : Instance).safeParse(json)
  if (result.success) return result.data
  throw new InputError(describeIssues(result.error, () => path))
}

function bytesOf(path: string): Buffer {
  try {
    if (statSync(path).size > MOST_BYTES) throw new Error(`it is larger than ${formatSize(MOST_BYTES)}: check the path`)
    const bytes = readFileSync(path)
    return bytes[0] === 0x1f && bytes[1] === 0x8b ? gunzipSync(bytes, { maxOutputLength: MOST_BYTES }) : bytes
  } catch (error) {
    throw new InputError(`${path}: ${whyUnreadable(error)}`)
  }
}
