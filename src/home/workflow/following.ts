/** What a stage keeps in memory because it needs others task by task. feeding.ts moves its tasks along. */
import type { Sha256 } from '../../../protocols/ids.ts'
import type { TaskRecord } from '../records.ts'

export class Following {
  /** The tasks that await others, which may have ended since they were last read. */
  readonly unread = new Set<TaskRecord>()
  /** Set while a read is under way. */
  readInEpoch: number | undefined
  /** How many live tasks have each file as an input. */
  readonly #uses = new Map<Sha256, number>()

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
    for (const { sha256 } of task.inputs ?? []) this.#uses.set(sha256, (this.#uses.get(sha256) ?? 0) + 1)
  }

  forget(task: TaskRecord): void {
    for (const { sha256 } of task.inputs ?? []) {
      const uses = (this.#uses.get(sha256) ?? 0) - 1
      if (uses > 0) this.#uses.set(sha256, uses)
      else this.#uses.delete(sha256)
    }
    task.inputs = task.near = undefined
    this.unread.delete(task)
  }

  hasInput(sha256: Sha256): boolean {
    return this.#uses.has(sha256)
  }
}
