/** Maps that hold a list, a set or another map under each key. */

interface Entries<K, V> {
  get(key: K): V | undefined
  set(key: K, value: V): unknown
}

export function getOrAdd<K, V>(map: Entries<K, V>, key: K, make: () => NoInfer<V>): V {
  const value = map.get(key) ?? make()
  map.set(key, value)
  return value
}

export function append<K, V>(lists: Map<K, V[]>, key: K, value: V): void {
  getOrAdd(lists, key, () => []).push(value)
}

export function addTo<K, V>(sets: Map<K, Set<V>>, key: K, value: V): void {
  getOrAdd(sets, key, () => new Set()).add(value)
}
