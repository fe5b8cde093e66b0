/** Replays a recorded workflow on the production core: one job at the first site, with a step for each task. */
import { createHash } from 'node:crypto'
import type { OutputFile } from '../../../protocols/files.ts'
import type { JobId } from '../../../protocols/ids.ts'
import type { StepSpec } from '../../../protocols/job-fields.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import { stagesOf } from '../../../src/model/jobs/stages.ts'
import { sum } from '../../statistics.ts'
import type { RecordedTask, RecordedWorkflow } from '../../traces/wfformat.ts'
import { DEFAULT_JOB, DEFAULT_SETTINGS, HEALTHY_NETWORK } from '../defaults.ts'
import { Disk } from '../disk.ts'
import type { SimulatedSite } from '../site.ts'
import { World } from '../world.ts'
import { Links } from './links.ts'

const JOB = 'workflow' as JobId

export interface ReplayOptions {
  /** Each site's CPUs. */
  sites: number[]
  seed: number
  /** In bytes a second. Without it, files take no longer than messages. */
  bandwidth?: number
  /** Whether placement weighs where the inputs are. */
  dataLocation: boolean
  /** Whether the scheduler is told each task's run time, as its time limit. */
  estimates: boolean
}

export interface Replay {
  tasks: number
  completed: number
  /** Until the last outputs are at home. */
  makespanSeconds: number
  /** The longer of the critical path, and the work divided by all sites' CPUs. */
  lowerBoundSeconds: number
  criticalPathSeconds: number
  workSeconds: number
  bytesMoved: number
  messages: number
}

export function replay(workflow: RecordedWorkflow, options: ReplayOptions): Replay {
  const bytesPerMs = (options.bandwidth ?? Infinity) / 1000
  const links = new Links(bytesPerMs)
  const files = new Map<string, OutputFile>()
  const fileOf = (id: string): OutputFile =>
    getOrAdd(files, id, () => {
      const sha256 = createHash('sha256').update(id).digest('hex')
      return { path: sha256, sha256, sizeBytes: workflow.fileBytes.get(id) ?? 0 }
    })
  let messages = 0
  const world = new World(
    options.seed,
    {
      behave(_site, { env }) {
        const { runSeconds, outputs } = workflow.tasks.get(env.PEERBATCH_STEP as string) as RecordedTask
        return { runMs: 1000 * runSeconds, outcome: { result: 'succeeded', outputs: outputs.map(fileOf) } }
      },
      ...HEALTHY_NETWORK,
      transferMs: (to, from, blobs) => links.transferMs(to, from, blobs),
    },
    { onSend: () => messages++ },
  )
  const settings = { ...DEFAULT_SETTINGS, bytesPerMs: options.dataLocation ? bytesPerMs : Infinity }
  const disk = new Disk()
  for (const [at, cpus] of options.sites.entries()) {
    world.addSite({ settings, machines: [{ cpus }], disk: at === 0 ? disk : undefined })
  }
  world.connectAll()

  const home = world.sites[0] as SimulatedSite
  const spec = specOf(workflow, fileOf, options.estimates)
  const inputBytes = Object.fromEntries([...files.values()].map((file) => [file.sha256, file.sizeBytes]))
  for (const step of Object.values(spec.steps ?? {})) for (const { sha256 } of step.inputs) home.files.add(sha256)
  home.dispatch({ type: 'submit', job: { id: JOB, user: 'owner', name: JOB, spec, inputBytes, submittedMs: 0 } })
  world.run()

  const progress = disk.job(JOB)?.progress
  const workSeconds = sum(Array.from(workflow.tasks.values(), (task) => task.runSeconds))
  const criticalPathSeconds = criticalPathOf(workflow, spec)
  return {
    tasks: workflow.tasks.size,
    completed: progress?.counts.succeeded ?? 0,
    makespanSeconds: (progress?.endedMs ?? Number.NaN) / 1000,
    lowerBoundSeconds: Math.max(criticalPathSeconds, workSeconds / sum(options.sites)),
    criticalPathSeconds,
    workSeconds,
    bytesMoved: links.movedBytes,
    messages,
  }
}

/** An input that none of a task's parents makes is at home by the time that the task needs it. */
function specOf({ tasks }: RecordedWorkflow, fileOf: (id: string) => OutputFile, estimates: boolean): JobSpec {
  const stepOf = ({ id, runSeconds, parents, inputs }: RecordedTask): StepSpec => {
    const wanted = new Set(inputs)
    const needs = [...parents].map((step) => {
      const made = tasks.get(step)?.outputs.filter((file) => wanted.delete(file)) ?? []
      return { step, files: made.map((file) => fileOf(file).path) }
    })
    return {
      command: ['replay', id],
      env: {},
      inputs: [...wanted].map(fileOf).map(({ path, sha256 }) => ({ path, sha256 })),
      resources: estimates ? { timeSeconds: Math.max(runSeconds, 0.001) } : {},
      requires: {},
      placement: {},
      needs,
    }
  }
  const steps = Object.fromEntries([...tasks.values()].map((task) => [task.id, stepOf(task)]))
  return { ...DEFAULT_JOB, steps }
}

function criticalPathOf({ tasks }: RecordedWorkflow, spec: JobSpec): number {
  const ends: number[] = []
  for (const { step, needs } of stagesOf(spec)) {
    const start = needs.reduce((latest, need) => Math.max(latest, ends[need.stage.number] ?? 0), 0)
    ends.push(start + (tasks.get(step)?.runSeconds ?? 0))
  }
  return ends.reduce((latest, end) => Math.max(latest, end))
}
