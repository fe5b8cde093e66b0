/** How the checkers of a fault run say that a promise was broken. */

export class BrokenPromise extends Error {
  override name = 'BrokenPromise'
}

export function insist(holds: unknown, promise: string, detail: string): asserts holds {
  if (!holds) throw new BrokenPromise(`${promise}: ${detail}`)
}
