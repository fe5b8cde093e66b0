/** What a benchmark reports, and the arithmetic that several share. */

export interface Figure {
  name: string
  value: number
  unit: string
  /** A yardstick has neither bound. */
  atLeast?: number
  atMost?: number
}

export function isMissed({ value, atLeast = value, atMost = value }: Figure): boolean {
  return !(value >= atLeast && value <= atMost)
}

export async function elapsedMs(work: () => Promise<unknown>): Promise<number> {
  const startedMs = performance.now()
  await work()
  return performance.now() - startedMs
}

/** By nearest rank: 50 is the median. */
export function percentile(samples: number[], rank: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil((rank / 100) * samples.length) - 1] ?? Number.NaN
}
