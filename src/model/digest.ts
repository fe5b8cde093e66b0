/** A short, stable number for a long key. It resists no attacker, so nothing that binds may rest on it. */

/** FNV-1a, twice over with different primes, for 52 bits. */
export function digest(text: string): number {
  let low = 0x811c9dc5
  let high = 0x811c9dc5
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at)
    low = Math.imul(low ^ code, 0x01000193)
    high = Math.imul(high ^ code, 0x5bd1e995)
  }
  return (high >>> 12) * 2 ** 32 + (low >>> 0)
}
