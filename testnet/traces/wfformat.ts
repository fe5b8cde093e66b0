/** Reads a recorded workflow in WfFormat 1.5, the JSON format of wfcommons.org. */
import { readFileSync, statSync } from 'node:fs'
import { gunzipSync } from 'node:zlib'
import { z } from 'zod'
import { describeIssues } from '../../node/documents/issues.ts'
import { decodeText, whyUnreadable } from '../../node/documents/text-file.ts'
import { errorMessage, InputError } from '../../node/errors.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { graphConflicts } from '../../protocols/steps.ts'
import { formatSize } from '../../protocols/units.ts'

const MOST_BYTES = 256 * 2 ** 20

const Ids = z.array(z.string()).default([])
const Instance = z.object({
  workflow: z.object({
    specification: z.object({
      tasks: z
        .array(z.object({ id: z.string(), parents: Ids, children: Ids, inputFiles: Ids, outputFiles: Ids }))
        .min(1),
      files: z.array(z.object({ id: z.string(), sizeInBytes: z.number().nonnegative() })).default([]),
    }),
    execution: z.object(
      {
        tasks: z.array(
          z.object({ id: z.string(), runtimeInSeconds: z.number().nonnegative().max(LIMITS.timeSeconds) }),
        ),
      },
      { error: 'missing: only a workflow that has run has run times to replay' },
    ),
  }),
})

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

function parse(path: string): z.infer<typeof Instance> {
  const text = decodeText(path, bytesOf(path))
  let json: { schemaVersion?: unknown; workflow?: { specification?: unknown } } | null
  try {
    json = JSON.parse(text)
  } catch (error) {
    const offset = Number(/position (\d+)/.exec(errorMessage(error))?.[1] ?? Number.NaN)
    const line = Number.isNaN(offset) ? '' : `:${text.slice(0, offset).split('\n').length}`
    throw new InputError(`${path}${line}: this is not JSON (${errorMessage(error)}): give a WfFormat file`)
  }
  if (json?.workflow && !json.workflow.specification && json.schemaVersion) {
    throw new InputError(
      `${path}: this is WfFormat ${json.schemaVersion}: convert it to 1.5, which is the one read here`,
    )
  }
  const result = Instance.safeParse(json)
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
