/** Totals, averages and percentiles of what was measured. */

export function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0)
}

/** NaN for no values. */
export function mean(values: number[]): number {
  return sum(values) / values.length
}

/** By nearest rank: 50 is the median. NaN for no values. */
export function percentile(values: ArrayLike<number>, rank: number): number {
  return Float64Array.from(values).sort()[Math.ceil((values.length * rank) / 100) - 1] ?? Number.NaN
}
