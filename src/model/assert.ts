/** A broken invariant throws. The node then drops the turn and boots the core again, so nothing wrong is stored. */
export function assert(holds: unknown, invariant: string): asserts holds {
  if (!holds) throw new Error(`invariant broken: ${invariant}`)
}
