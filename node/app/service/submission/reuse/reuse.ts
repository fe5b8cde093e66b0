/** Finds the tasks of a new job that an earlier job has already done. In any doubt a task runs again. */
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { JobId } from '../../../../../protocols/ids.ts'
import { countTasks, specOfStep } from '../../../../../protocols/job-parts.ts'
import { LIMITS } from '../../../../../protocols/limits.ts'
import { counted } from '../../../../../protocols/units.ts'
import { OWNER } from '../../../../../protocols/users.ts'
import { append } from '../../../../../src/model/collections/multimap.ts'
import { idOf, nameOf, type Stage, stagesOf } from '../../../../../src/model/jobs/stages.ts'
import type { JobRecord, ReusedTasks } from '../../../../../src/model/records/home.ts'
import { InputError } from '../../../../base/errors.ts'
import type { Storage } from '../../../../site/storage.ts'
import { ForbiddenError } from '../../errors.ts'
import { type JobSource, noSuchJob, recordOf, summaryOf } from '../../lookup.ts'
import { mentions } from './mentions.ts'
import { NamedFiles } from './named-files.ts'
import { TaskIdentities } from './task-identity.ts'

const TASKS_PER_TURN = 1_000
const RANGE_VARIABLES = ['COUNT', 'MIN', 'MAX', 'STEP']
  .map((part) => `SLURM_ARRAY_TASK_${part}`)
  .concat('SGE_TASK_FIRST', 'SGE_TASK_LAST', 'SGE_TASK_STEPSIZE', 'LSB_JOBINDEX_END', 'LSB_JOBINDEX_STEP')

type Components = JobSource & { storage: Pick<Storage, 'blobs'> }
type NewJob = Pick<JobRecord, 'user' | 'spec' | 'homePath' | 'homePathsOfSteps'>

/** A job without steps, or a stage, beside its counterpart in the earlier job. */
interface Pair {
  stage?: Stage
  earlierId: JobId
  tasks: TaskIdentities
  earlier: TaskIdentities
  /** The position of the earlier task, by that of the new one. */
  matches: Map<number, number>
  /** How many tasks are taken over under the same position and index. */
  inPlace: number
}

export class Reuse {
  readonly #site: Components
  readonly #job: NewJob
  readonly #earlier: JobRecord
  readonly #files: NamedFiles
  /** Sites of the first release, which may have returned only a part of the outputs. */
  readonly #filesOnlyAt: Set<string | undefined>
  readonly #pairs = new Map<Stage | undefined, Pair>()
  /** Why tasks that look the same run again. */
  readonly #doubts = new Set<string>()

  constructor(site: Components, job: NewJob, earlierId: JobId) {
    const { user } = site.storage.jobs.summary(earlierId) ?? {}
    if (user !== job.user && job.user !== OWNER) noSuchJob(site, earlierId)
    const earlier = recordOf(site, earlierId)
    if (user !== job.user) throw new ForbiddenError(`reuse: job ${earlierId} is ${user}'s: name one of your own`)
    if (job.spec.after?.length)
      throw new InputError('reuse: a job that comes after others may need what they make: leave out reuse or after')
    if (Math.max(countTasks(job.spec), countTasks(earlier.spec)) > LIMITS.tasksWithReuse) {
      throw new InputError(
        `reuse: both jobs must have at most ${LIMITS.tasksWithReuse} tasks: submit only the new ones`,
      )
    }
    const ended = site.storage.jobs
      .history(earlierId)
      .find(({ happening, stage }) => happening.type === 'ended' && !stage)
    const parts = [summaryOf(site, earlierId).progress, ...site.storage.jobs.stages(earlierId)]
    this.#filesOnlyAt = new Set(parts.flatMap(({ filesOnlyAt }) => filesOnlyAt ?? []))
    this.#site = site
    this.#job = job
    this.#earlier = earlier
    this.#files = new NamedFiles(earlier.submittedMs, ended?.atMs ?? earlier.submittedMs)
  }

  async match(): Promise<void> {
    for (const pair of this.#pairUp()) {
      this.#pairs.set(pair.stage, pair)
      const doubt = await this.#doubtOfAll(pair)
      if (doubt) this.#doubts.add(doubt)
      else await this.#matchTasks(pair)
    }
  }

  /** For the core, with no wait in between: the earlier job's files are safe only until then. */
  read(): ReusedTasks[] {
    const { jobs } = this.#site.storage
    summaryOf(this.#site, this.#earlier.id)
    return [...this.#pairs.values()].flatMap(({ stage, earlierId, matches }) => {
      const tasks: ReusedTasks['tasks'] = new Map()
      for (const [position, earlier] of matches) {
        const task = jobs.task(earlierId, earlier)
        if (task) tasks.set(position, { task, results: jobs.results(earlierId, earlier) })
      }
      return tasks.size > 0 ? { stage: stage?.number, files: jobs.stageInputs(earlierId)?.files ?? [], tasks } : []
    })
  }

  get remarks(): string[] {
    const reused = [...this.#pairs.values()].reduce((sum, { matches }) => sum + matches.size, 0)
    const left = countTasks(this.#job.spec) - reused
    const doubts = [...this.#doubts].slice(0, 3).map((doubt) => `not reused: ${doubt}`)
    return [`reused ${counted(reused, 'task')} of job ${this.#earlier.id}; ${left} to run`, ...doubts]
  }

  /** A stage has a counterpart only if that got the same files as it would. */
  *#pairUp(): Generator<Pair> {
    const [{ spec }, { spec: earlierSpec, id }] = [this.#job, this.#earlier]
    if (!spec.steps && !earlierSpec.steps) {
      yield {
        earlierId: id,
        tasks: new TaskIdentities(spec),
        earlier: new TaskIdentities(earlierSpec),
        matches: new Map(),
        inPlace: 0,
      }
    }
    if (!spec.steps || !earlierSpec.steps) return
    const earlierStages = new Map(stagesOf(earlierSpec).map((stage) => [nameOf(stage), stage]))
    const needsOf = ({ needs }: Stage): string =>
      JSON.stringify(needs.map(({ stage, taskByTask, files }) => [nameOf(stage), !!taskByTask, files]))
    const isUnchanged = (stage: Stage): boolean => {
      const pair = this.#pairs.get(stage)
      return pair?.inPlace === stage.count && pair.earlier.list.count === stage.count
    }
    for (const stage of stagesOf(spec)) {
      const earlier = earlierStages.get(nameOf(stage))
      if (!earlier || needsOf(earlier) !== needsOf(stage)) continue
      if (!stage.needs.every((need) => need.taskByTask || isUnchanged(need.stage))) continue
      yield {
        stage,
        earlierId: idOf(id, earlier),
        tasks: new TaskIdentities(specOfStep(spec, stage.step), stage.round),
        earlier: new TaskIdentities(specOfStep(earlierSpec, stage.step), stage.round),
        matches: new Map(),
        inPlace: 0,
      }
    }
  }

  async #doubtOfAll({ stage, tasks: { spec } }: Pair): Promise<string | undefined> {
    const { user, homePath, homePathsOfSteps } = this.#job
    if (spec.datasets?.length) return `the dataset ${spec.datasets[0]} may have changed`
    if (spec.workdir) return `the files in ${spec.workdir} may have changed`
    if (spec.secrets?.length) return `the secret ${spec.secrets[0]} may have changed, as its earlier value is not kept`
    const path = homePath ?? homePathsOfSteps?.find(([step]) => step === stage?.step)?.[1]
    if (user !== OWNER && path) return `${path} may have changed`
    return this.#changeAmong([spec.script ?? ''], { spec })
  }

  /** The node looks at files only for its owner, who may see all that it can. */
  async #changeAmong(texts: string[], { spec }: Pick<TaskIdentities, 'spec'>): Promise<string | undefined> {
    const path = this.#job.user === OWNER && (await this.#files.firstChanged(texts, spec))
    return path ? `${path} may have changed` : undefined
  }

  async #matchTasks(pair: Pair): Promise<void> {
    const { tasks, earlier } = pair
    const reads = (names: string[]): Promise<boolean> =>
      mentions(this.#site.storage.blobs, tasks.spec, this.#files.content(), names)
    const readsRange = tasks.spec.batchScript !== undefined && (await reads(RANGE_VARIABLES))
    await this.#matchAlike(pair, readsRange)
    // The search of every file is needed only where a task would get the result of another index.
    const moved = [...pair.matches].filter(([task, other]) => tasks.list.indexOf(task) !== earlier.list.indexOf(other))
    if (moved.length > 0 && (await reads(['PEERBATCH_TASK_INDEX']))) {
      this.#doubts.add('tasks whose index has changed, as the job reads PEERBATCH_TASK_INDEX')
      for (const [task] of moved) pair.matches.delete(task)
    }
    for (const task of pair.matches.keys()) if (isInPlace(pair, task)) pair.inPlace++
  }

  /** Tasks that are alike may be replicates, so each earlier result is taken once, and by its own index if possible. */
  async #matchAlike(pair: Pair, readsRange: boolean): Promise<void> {
    const { stage, earlierId, tasks, earlier, matches } = pair
    const { jobs } = this.#site.storage
    const done = new Map<number, string>()
    for (let from = 0; from < earlier.list.count; await nextTurn()) {
      const page = jobs.tasksFrom(earlierId, from, 'succeeded', TASKS_PER_TURN)
      for (const { task, site } of page) if (!this.#filesOnlyAt.has(site)) done.set(task, earlier.of(task, readsRange))
      from = (page.at(-1)?.task ?? Infinity) + 1
    }
    const followed = stage?.needs.filter((need) => need.taskByTask).map((need) => this.#pairs.get(need.stage)) ?? []
    const unmatched: [task: number, identity: string][] = []
    const found: [task: number, earlier: number][] = []
    for (let task = 0; task < tasks.list.count && done.size > 0; task++) {
      if (task % TASKS_PER_TURN === 0) await nextTurn()
      if (!followed.every((needed) => needed && isInPlace(needed, task))) continue
      const doubt = await this.#changeAmong(tasks.textsOf(task), tasks)
      if (doubt) {
        this.#doubts.add(doubt)
        continue
      }
      const identity = tasks.of(task, readsRange)
      const same = followed.length > 0 ? task : earlier.list.positionOf(tasks.list.indexOf(task))
      if (same !== undefined && done.get(same) === identity && done.delete(same)) found.push([task, same])
      else if (followed.length === 0) unmatched.push([task, identity])
    }
    const left = new Map<string, number[]>()
    for (const [task, identity] of [...done].reverse()) append(left, identity, task)
    for (const [task, identity] of unmatched) {
      const other = left.get(identity)?.pop()
      if (other !== undefined) found.push([task, other])
    }
    for (const [task, other] of found.sort(([a], [b]) => a - b)) matches.set(task, other)
  }
}

/** Later steps find a task's files under its index, and follow it by its position. */
function isInPlace({ matches, tasks, earlier }: Pair, task: number): boolean {
  return matches.get(task) === task && tasks.list.indexOf(task) === earlier.list.indexOf(task)
}
