/** A set that holds an item until it has been deleted as often as it was added. */

export class Multiset<T> {
  readonly #counts = new Map<T, number>()

  has(item: T): boolean {
    return this.#counts.has(item)
  }

  add(item: T): void {
    this.#counts.set(item, (this.#counts.get(item) ?? 0) + 1)
  }

  delete(item: T): void {
    const left = (this.#counts.get(item) ?? 0) - 1
    if (left > 0) this.#counts.set(item, left)
    else this.#counts.delete(item)
  }
}
