/** Totals and averages of what was measured. */

export function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0)
}

/** NaN for no values. */
export function mean(values: number[]): number {
  return sum(values) / values.length
}
