/** Tasks that were placed before and are pending again, kept by the host that each would rather avoid. */
import type { SiteId } from '../../protocols/ids.ts'
import type { TaskRecord } from './records.ts'

export class Waiting {
  readonly #byAvoided = new Map<SiteId | undefined, Set<TaskRecord>>()
  readonly #setOf = new Map<TaskRecord, Set<TaskRecord>>()

  get size(): number {
    return this.#setOf.size
  }

  [Symbol.iterator](): Iterator<TaskRecord> {
    return this.#setOf.keys()
  }

  add(task: TaskRecord): void {
    const set = this.#byAvoided.get(task.avoid) ?? new Set()
    this.#byAvoided.set(task.avoid, set.add(task))
    this.#setOf.set(task, set)
  }

  delete(task: TaskRecord): void {
    this.#setOf.get(task)?.delete(task)
    this.#setOf.delete(task)
  }

  avoiding(host: SiteId): number {
    return this.#byAvoided.get(host)?.size ?? 0
  }

  /** Up to `count` tasks, leaving out those that avoid `host`, if one is given. */
  pick(count: number, host?: SiteId): TaskRecord[] {
    const picked: TaskRecord[] = []
    for (const [avoided, tasks] of this.#byAvoided) {
      if (host !== undefined && avoided === host) continue
      for (const task of tasks) {
        if (picked.length >= count) return picked
        picked.push(task)
      }
    }
    return picked
  }
}
