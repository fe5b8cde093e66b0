/** The standard normal distribution. */

export function density(z: number): number {
  return Math.exp(-0.5 * z * z) / Math.sqrt(2 * Math.PI)
}

/** The chance of a value below `z`, by Page's approximation, which is off by less than 0.0002. */
export function chanceBelow(z: number): number {
  return 1 / (1 + Math.exp(-1.5976 * z * (1 + 0.04417 * z * z)))
}

/** The mean of the values above `z`. */
export function meanAbove(z: number): number {
  return z > 2 ? z + 1 / (z + 2 / (z + 1)) : density(z) / chanceBelow(-z)
}
