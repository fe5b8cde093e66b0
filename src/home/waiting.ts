/** Tasks that have a record and are ready to be placed, kept by the host that each would rather avoid. */
import type { SiteId } from '../../protocols/ids.ts'
import type { TaskRecord } from './records.ts'

export class Waiting {
  readonly #byAvoided = new Map<SiteId | undefined, Set<TaskRecord>>()
  readonly #byNear = new Map<string | undefined, Set<TaskRecord>>()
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
    if (task.near) this.#byNear.set(task.near, (this.#byNear.get(task.near) ?? new Set()).add(task))
  }

  delete(task: TaskRecord): void {
    this.#setOf.get(task)?.delete(task)
    this.#setOf.delete(task)
    this.#byNear.get(task.near)?.delete(task)
  }

  avoiding(host: SiteId): number {
    return this.#byAvoided.get(host)?.size ?? 0
  }

  /** Up to `count` tasks, leaving out those that avoid `host`, if one is given. Those with inputs at `near` come first. */
  pick(count: number, host?: SiteId, near?: string): TaskRecord[] {
    const picked = new Set<TaskRecord>()
    const isWilling = (avoided: SiteId | undefined): boolean => host === undefined || avoided !== host
    const others = [...this.#byAvoided].flatMap(([avoided, tasks]) => (isWilling(avoided) ? [tasks] : []))
    for (const tasks of [this.#byNear.get(near) ?? [], ...others]) {
      for (const task of tasks) {
        if (picked.size >= count) return [...picked]
        if (isWilling(task.avoid)) picked.add(task)
      }
    }
    return [...picked]
  }
}
