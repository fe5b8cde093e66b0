/** Tasks that have a record and are ready to be placed, kept by the host that each would rather avoid. */
import type { Member, SiteId } from '../../../protocols/ids.ts'
import { addTo, getOrAdd } from '../../model/collections/multimap.ts'
import type { TaskRecord } from '../../model/records/home.ts'

export function isUnstartableAt({ cannotStart }: TaskRecord, site: Member): boolean {
  return cannotStart?.some((failure) => failure.site === site.name) === true
}

/** Whether it has gone wrong at another site. It then goes to this one even if the host's objective has no room. */
export function isDisplacedTo({ avoid, cannotStart }: TaskRecord, site: Member): boolean {
  return cannotStart !== undefined || (avoid ?? site.id) !== site.id
}

export class WaitingTasks {
  /** Those that some site cannot start. */
  readonly unstartable = new Set<TaskRecord>()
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
    this.#setOf.set(task, getOrAdd(this.#byAvoided, task.avoid, () => new Set()).add(task))
    if (task.cannotStart) this.unstartable.add(task)
    if (task.near) addTo(this.#byNear, task.near, task)
  }

  delete(task: TaskRecord): void {
    this.#setOf.get(task)?.delete(task)
    this.#setOf.delete(task)
    this.unstartable.delete(task)
    this.#byNear.get(task.near)?.delete(task)
  }

  /** How many have gone wrong at some site, and so are not for every site. */
  get restricted(): number {
    return this.size - (this.#byAvoided.get(undefined)?.size ?? 0) + this.unstartable.size
  }

  anyAvoids(host: Member): boolean {
    return (this.#byAvoided.get(host.id)?.size ?? 0) > 0
  }

  /** How many the host cannot start, or, with `heedsAvoid`, should rather not. */
  notFor(host: Member, heedsAvoid: boolean): number {
    let count = heedsAvoid ? (this.#byAvoided.get(host.id)?.size ?? 0) : 0
    for (const task of this.unstartable) if (isUnstartableAt(task, host)) count++
    return count
  }

  /** Those that have been tried, and that none of these sites can start. */
  unstartableAtAll(names: string[]): TaskRecord[] {
    return [...this.unstartable].filter(({ cannotStart }) =>
      names.every((name) => cannotStart?.some(({ site }) => site === name)),
    )
  }

  /**
   * Up to `count` tasks. Given a host, none that is not for it. Those that have gone wrong elsewhere come first, as
   * they may be all that its objective has room for, and then those with inputs there.
   */
  pick(count: number, host?: Member, heedsAvoid = true): TaskRecord[] {
    const picked = new Set<TaskRecord>()
    const isWilling = (avoided: SiteId | undefined): boolean => !host || !heedsAvoid || avoided !== host.id
    const displaced = [...this.#byAvoided].flatMap(([avoided, tasks]) =>
      avoided && avoided !== host?.id ? [tasks] : [],
    )
    const others = [...this.#byAvoided].flatMap(([avoided, tasks]) => (isWilling(avoided) ? [tasks] : []))
    for (const tasks of [this.unstartable, ...displaced, this.#byNear.get(host?.name) ?? [], ...others]) {
      for (const task of tasks) {
        if (picked.size >= count) return [...picked]
        if (isWilling(task.avoid) && !(host && isUnstartableAt(task, host))) picked.add(task)
      }
    }
    return [...picked]
  }
}
