/**
 * Limits how far the heap may grow beyond its live data before a full collection. V8 allows up to 300%, which makes a
 * busy node a third larger. But a transfer's buffers count too, however briefly they live, and under a tight limit they
 * cause one collection after another. So the limit is loosened while collections come close together.
 */
import { constants, type NodeGCPerformanceDetail, type PerformanceEntry, PerformanceObserver } from 'node:perf_hooks'
import { setFlagsFromString } from 'node:v8'

type Collection = PerformanceEntry & { detail: NodeGCPerformanceDetail }

const PERCENT = { tight: 50, loose: 200 }
const CLOSE_TOGETHER_MS = 1_000

/** Returns what ends the watch. */
export function limitHeapGrowth(): () => void {
  const allow = (percent: number): void => setFlagsFromString(`--heap-growing-percent=${percent}`)
  let lastMs = -Infinity
  const observer = new PerformanceObserver((collections) => {
    for (const { detail, startTime } of collections.getEntries() as Collection[]) {
      if (detail.kind !== constants.NODE_PERFORMANCE_GC_MAJOR) continue
      allow(startTime - lastMs < CLOSE_TOGETHER_MS ? PERCENT.loose : PERCENT.tight)
      lastMs = startTime
    }
  })
  // V8 can come to take some object that holds a transfer's buffers for long-lived. They would then all pile up.
  setFlagsFromString('--no-allocation-site-pretenuring')
  allow(PERCENT.tight)
  observer.observe({ type: 'gc' })
  return () => observer.disconnect()
}
