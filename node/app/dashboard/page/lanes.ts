/** Lays out a site's runs so that none hides another. */

export interface Span {
  fromMs: number
  toMs: number
}

/** Times at a home are only as exact as reports are prompt, so a run may seem to overlap the next by a little. */
const OVERLAP = { share: 0.25, atMostMs: 1_000 }

/** Puts each span in the first lane that is free, and so uses about as many lanes as ran at once. */
export function intoLanes<T extends Span>(spans: T[]): T[][] {
  const lanes: T[][] = []
  for (const span of spans.toSorted((a, b) => a.fromMs - b.fromMs)) {
    const lane = lanes.find((lane) => isFree(lane.at(-1) as Span, span))
    if (lane) lane.push(span)
    else lanes.push([span])
  }
  return lanes
}

function isFree(last: Span, next: Span): boolean {
  const shorterMs = Math.min(last.toMs - last.fromMs, next.toMs - next.fromMs)
  return last.toMs - next.fromMs <= Math.min(OVERLAP.share * shorterMs, OVERLAP.atMostMs)
}
