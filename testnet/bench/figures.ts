/** What a benchmark reports, and how it times its work. */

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

export async function perSecond(count: number, work: () => Promise<unknown>): Promise<number> {
  return (1000 * count) / (await elapsedMs(work))
}
