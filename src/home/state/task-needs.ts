/** What a stage keeps in memory because it needs others task by task. See workflow/task-by-task.ts. */
import type { Sha256 } from '../../../protocols/ids.ts'
import { Multiset } from '../../model/collections/multiset.ts'
import type { TaskRecord } from '../../model/records/home.ts'

export class TaskNeeds {
  /** The tasks that await others, which may have ended since they were last read. */
  readonly unread = new Set<TaskRecord>()
  /** Set while a read is under way. */
  readInEpoch: number | undefined
  /** Those of its live tasks. */
  readonly #inputs = new Multiset<Sha256>()

  await(task: TaskRecord): TaskRecord {
    task.awaits = true
    this.unread.add(task)
    return task
  }

  recheck(task: TaskRecord | undefined): void {
    if (task?.awaits) this.unread.add(task)
  }

  /** For a task that has come from disk, or has just been given its inputs. */
  load(task: TaskRecord): void {
    this.recheck(task)
    for (const { sha256 } of task.inputs ?? []) this.#inputs.add(sha256)
  }

  forget(task: TaskRecord): void {
    for (const { sha256 } of task.inputs ?? []) this.#inputs.delete(sha256)
    task.inputs = task.near = undefined
    this.unread.delete(task)
  }

  hasInput(sha256: Sha256): boolean {
    return this.#inputs.has(sha256)
  }
}
