/** Turns an attempt into the order that its worker gets. */

import { jobOf } from '../../../protocols/ids.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { taskNumberOf } from '../../model/jobs/batch-script.ts'
import { fillIn, type Parameters } from '../../model/jobs/parameters.ts'
import { RULES } from '../../model/rules.ts'
import { type Attempt, lodgingOf } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'
import type { Pool } from '../state/pool.ts'
import { threadCounts } from './thread-counts.ts'
import { timeLimitOf } from './time-limit.ts'
import { noteGuestRun } from './usage.ts'

/** At least so many are taken, in case the one at its end cannot be. */
const CHECKPOINTS_PER_SLICE = 3

export function launch(host: Host, attempt: Attempt): void {
  const { state } = attempt.record
  const worker = state.phase === 'starting' ? state.worker : lodgingOf(attempt)?.worker
  if (!worker) return
  if (attempt.placement.isGuest) noteGuestRun(host, attempt)
  const order = describeLaunch(host, attempt, host.pools.get(worker), 'gpuDevices' in state ? state.gpuDevices : [])
  const capacity = state.phase === 'starting' && state.ahead && host.pools.get(worker)?.capacity
  if (capacity) order.ahead = { capacity, patienceMs: RULES.aheadPatienceMs }
  host.context.effects.order(worker, { type: 'run', launch: order })
}

function describeLaunch(host: Host, held: Attempt, pool: Pool | undefined, gpuDevices: string[]): Launch {
  const { record, placement } = held
  const { job, user, template, shape: planned } = placement.record
  const shape = planned.asked ?? planned
  const { cpus, memoryMiB, gpus, gpuType, diskMiB = 0, nodes = 1 } = shape
  const { home, isGuest } = placement
  const { limitMs, graceMs, isSlice } = timeLimitOf(host, held, pool)
  const { index, attempt, parameters = {}, inputs } = record.task
  const filled = (text: string): string => fillIn(text, index, parameters)
  const escaped = (template.outputs || template.checkpoint) && globEscaped(parameters)
  const variables = Object.fromEntries([
    ...Object.entries(template.env).map(([name, value]) => [name, filled(value)]),
    ...Object.entries(parameters).map(([name, value]) => [`PEERBATCH_PARAM_${name.toUpperCase()}`, value]),
  ])
  // CUDA puts the fastest GPU first, where nvidia-smi and batch systems go by the bus.
  if (gpus > 0) variables.CUDA_DEVICE_ORDER = 'PCI_BUS_ID'
  const env = Object.assign(threadCounts(cpus, variables, template.batchScript), variables, {
    PEERBATCH_JOB_ID: jobOf(job),
    PEERBATCH_TASK_INDEX: String(index),
    PEERBATCH_ATTEMPT: String(attempt),
    PEERBATCH_SITE: host.context.self.name,
  })
  return {
    attempt: record.id,
    command: template.command?.map(filled),
    // A script is shell text, so parameters reach it only as variables.
    script: template.script,
    batchScript: template.batchScript && {
      ...template.batchScript,
      args: template.batchScript.args?.map(filled),
      taskNumber: taskNumberOf(job, record.task.task),
    },
    env,
    secrets: template.secrets && { names: template.secrets, home: record.home, placement: record.placement },
    inputs: inputs ? [...template.inputs, ...inputs] : template.inputs,
    datasets: planned.datasets?.map((name) => ({ name, folder: host.context.settings.datasets?.get(name) ?? '' })),
    software: template.software,
    image: template.image,
    // The shape is what this site agreed to lend.
    modules: planned.modules,
    outputs: template.outputs?.map((pattern) => fillIn(pattern, index, escaped)),
    linkTargets: template.linkTargets,
    workdir: template.workdir,
    mounts: template.mounts,
    cwd: template.cwd,
    timeSeconds: limitMs < Infinity ? limitMs / 1000 : undefined,
    checkpoint: template.checkpoint && {
      paths: template.checkpoint.paths.map((pattern) => fillIn(pattern, index, escaped)),
      everyMs: Math.min(template.checkpoint.everyMs, limitMs / CHECKPOINTS_PER_SLICE),
      restored: record.task.resumes?.entries ?? 0,
      isSlice,
    },
    graceMs,
    gpuDevices,
    resources: { cpus, memoryMiB, gpus, gpuType, diskMiB, nodes },
    origin: { site: home, user, isGuest },
    batch: isGuest ? undefined : template.batch,
  }
}

/** A value stays text, even inside a pattern. */
function globEscaped(parameters: Parameters): Parameters {
  const escaped = Object.entries(parameters).map(([name, value]) => [name, value.replace(/[\\*?[\]{}()|]/g, '\\$&')])
  return Object.fromEntries(escaped)
}
