/**
 * Reads the tasks that a retry runs again, a page at a time, so that a large retry leaves the node free in between.
 * Stages come in their order: a task must not be reopened before the one that it needs, or it would be cancelled again.
 */
import type { JobId } from '../../../protocols/ids.ts'
import type { JobProgress, JobRecord, StoredJob, TaskRecord } from '../../../src/model/records/home.ts'
import type { JobQueries } from '../../store/job-queries.ts'

const TASKS_PER_PAGE = 500
const STOPPED = ['failed', 'cancelled'] as const

type Queries = Pick<JobQueries, 'stages' | 'stageInputs' | 'tasksFrom'>

export class RetryPages {
  readonly #jobs: Queries
  readonly #tasksPerPage: number
  /** What is left to read, from the last to the first. */
  readonly #ranges: { id: JobId; state: (typeof STOPPED)[number]; from: number }[]

  constructor(jobs: Queries, progress: JobProgress, tasksPerPage: number = TASKS_PER_PAGE) {
    this.#jobs = jobs
    this.#tasksPerPage = tasksPerPage
    const stages = jobs.stages(progress.id).sort((a, b) => a.id.length - b.id.length || (a.id < b.id ? -1 : 1))
    // A stage that never opened has no records of tasks.
    this.#ranges = [progress, ...stages.filter((stage) => !stage.unmet)]
      .flatMap(({ id, counts }) =>
        STOPPED.filter((state) => counts[state] > 0).map((state) => ({ id, state, from: 0 })),
      )
      .reverse()
  }

  get isDone(): boolean {
    return this.#ranges.length === 0
  }

  /** The job as it is stored now, with the next of its stopped tasks. */
  next(record: JobRecord, progress: JobProgress): StoredJob {
    const page = this.#readTasks()
    const stages = this.#jobs.stages(record.id).map((stage) => {
      const tasks = page.get(stage.id) ?? []
      return { progress: stage, tasks, inputs: tasks.length > 0 ? this.#jobs.stageInputs(stage.id) : undefined }
    })
    return { record, progress, tasks: page.get(record.id) ?? [], stages }
  }

  #readTasks(): Map<JobId, TaskRecord[]> {
    const page = new Map<JobId, TaskRecord[]>()
    for (let room = this.#tasksPerPage, range = this.#ranges.at(-1); range && room > 0; range = this.#ranges.at(-1)) {
      const tasks = this.#jobs.tasksFrom(range.id, range.from, range.state, room)
      page.set(range.id, [...(page.get(range.id) ?? []), ...tasks])
      if (tasks.length < room) this.#ranges.pop()
      else range.from = (tasks.at(-1) as TaskRecord).task + 1
      room -= tasks.length
    }
    return page
  }
}
