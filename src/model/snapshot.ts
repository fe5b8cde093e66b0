/** What a core starts from: the stored records of work that is still in flight. The node and the simulator share this rule. */
import type { JobId } from '../../protocols/ids.ts'
import type { Snapshot } from './effects.ts'
import { isLive, type StoredJob, type StoredStage, type TaskRecord } from './records/home.ts'

/** The record that each table holds. */
export type Tables = {
  [Name in Exclude<keyof Snapshot, 'jobs' | 'restored' | 'software' | 'host' | 'fleet'>]: Snapshot[Name][number]
} & Required<Pick<Snapshot, 'host' | 'fleet'>>

/** A store may return more than a snapshot needs. To save reading, it may leave out what `takeSnapshot` would drop. */
export interface SnapshotSource {
  /** In the order of their submission. */
  jobs(): Pick<StoredJob, 'record' | 'progress'>[]
  stages(job: JobId): StoredStage['progress'][]
  stageInputs(stage: JobId): StoredStage['inputs']
  tasks(jobOrStage: JobId): TaskRecord[]
  table<Name extends keyof Tables>(name: Name): Tables[Name][]
}

export function takeSnapshot(source: SnapshotSource, restored: boolean): Snapshot {
  const jobs = source.jobs().map(({ record, progress }) => {
    const stages = (record.spec.steps ? source.stages(record.id) : []).map((stage) => {
      const part = { progress: stage, tasks: source.tasks(stage.id).filter(isLive) }
      return { ...part, inputs: isInFlight(part) ? source.stageInputs(stage.id) : undefined }
    })
    return { record, progress, tasks: source.tasks(record.id).filter(isLive), stages }
  })
  return {
    jobs: jobs.filter((job) => isInFlight(job) || job.stages.some(({ tasks }) => tasks.length > 0)),
    links: source.table('links'),
    deletions: source.table('deletions'),
    experience: source.table('experience'),
    host: source.table('host')[0],
    guests: source.table('guests'),
    placements: source.table('placements'),
    attempts: source.table('attempts'),
    instances: source.table('instances').filter(({ endedMs }) => endedMs === undefined),
    accounts: source.table('accounts'),
    fleet: source.table('fleet')[0],
    restored,
  }
}

/** A job or a stage can end while a host still holds an attempt of one of its tasks. */
function isInFlight({ progress, tasks }: StoredStage): boolean {
  return progress.endedMs === undefined || tasks.length > 0
}
