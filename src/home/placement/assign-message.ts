/** The message that assigns tasks to a host. A home can write it again from its stored records. */

import { LIMITS } from '../../../protocols/limits.ts'
import type { Assign, AssignedTask } from '../../../protocols/peer.ts'
import { listingBytes } from '../../model/collections/paging.ts'
import { describeBatchScript } from '../../model/jobs/batch-script.ts'
import { checkpointEveryMs, graceMsOf } from '../../model/jobs/checkpoints.ts'
import { textsToFillIn } from '../../model/jobs/parameters.ts'
import type { OpenAttempt, TaskRecord } from '../../model/records/home.ts'
import { RULES } from '../../model/rules.ts'
import type { Home } from '../state/home.ts'
import type { Link } from '../state/host-link.ts'
import type { Job } from '../state/job.ts'
import { headroom } from './objectives.ts'

/** What a parameter weighs beyond its text. It is generous, as a frame is also limited in how many values it holds. */
const FIELD_BYTES = 16

export function assignment(home: Home, job: Job, link: Link, placement: number, tasks: AssignedTask[]): Assign {
  const spec = { ...job.record.spec, ...textsToFillIn(job.record.spec) }
  const { command, script, env, outputs, workdir, batch, whenUnreachable, software, image, modules } = spec
  const { only, except = [], needs } = job.sites(home.context.self)
  // The host is spared looking for a sooner start where the home would not agree to one.
  const unwanted = [...job.shares.values()]
    .filter((share) => share.setAside || job.caps.reachedAt.has(share.host.name) || headroom(share) <= 0)
    .map((share) => share.host.name)
  return {
    type: 'assign',
    placement,
    floor: floorOf(link),
    job: job.record.id,
    user: job.record.user,
    shape: job.shape,
    template: {
      command,
      script,
      env,
      secrets: spec.secrets?.length ? spec.secrets : undefined,
      outputs,
      linkTargets: spec.linkTargets,
      workdir,
      mounts: spec.mounts,
      cwd: spec.cwd,
      batch: home.isOwn(link.record.host) ? batch : undefined,
      batchScript: describeBatchScript(spec, job.record.name, job.list),
      inputs: job.inputs.shared,
      software,
      image,
      modules,
      patient: whenUnreachable === 'wait' || undefined,
      checkpoint: spec.checkpoint && {
        paths: spec.checkpoint.paths,
        everyMs: checkpointEveryMs(job.record.spec) as number,
        limitMs: job.shape.limitMs,
      },
      graceMs: graceMsOf(spec),
    },
    tasks,
    sites: { only, except: [...except, ...unwanted].slice(0, LIMITS.sitesNamed), needs },
  }
}

export function describeTask(
  job: Job,
  { task, moves, checkpoint, usedMs = 0 }: TaskRecord,
  { number: attempt, allowedMs }: Pick<OpenAttempt, 'number' | 'allowedMs'>,
): AssignedTask {
  const index = job.list.indexOf(task)
  const parameters = job.parametersOf(task)
  const inputs = job.inputsOf(task).concat(checkpoint?.tree ?? [])
  const resumes = checkpoint && { entries: checkpoint.tree.length, usedMs }
  const feeds = (job.kind === 'stage' && job.stage.dependents.length + job.stage.followers.length > 0) || undefined
  const pinned = moves >= RULES.movesPerTask || undefined
  return {
    task,
    index,
    attempt,
    parameters,
    inputs: inputs.length > 0 ? inputs : undefined,
    feeds,
    pinned,
    allowedMs,
    resumes,
  }
}

/** The lowest placement that is still open at the host. */
export function floorOf({ placements, record }: Link): number {
  const [lowest = record.issued + 1] = placements.keys()
  return lowest
}

export function taskBytes({ parameters = {}, inputs }: AssignedTask): number {
  return Object.entries(parameters).reduce(
    (sum, [name, value]) => sum + name.length + value.length + FIELD_BYTES,
    listingBytes(inputs),
  )
}
