/** Objectives: how many of a bag's unfinished tasks each site should run, so that all end together. */

/** What is known of one site's work on the bag. Times count from now. */
export interface Lane {
  /** How many of the bag's tasks it runs at once, and how long each takes there. */
  width: number
  runMs: number
  /** When each task that it is running should end. */
  endsMs: number[]
  /** When its other slots could start a task. */
  leadMs: number
  /** How much longer than `runMs` a task may well take. */
  doubtMs: number
}

export interface Split {
  finishMs: number
  /** For each lane, counting what it is running. Together they cover every task. */
  objectives: number[]
}

export type Splitter = (lanes: Lane[], tasks: number) => Split

/**
 * The published rule, as we reconstruct it. A site completes n(t) = r·t − h tasks, so all end together at
 * T = (N + Σh) / Σr, and its objective is r·T − h. A site that comes out below zero is dropped, and T found again.
 */
export const splitByLines: Splitter = (lanes, tasks) => {
  const lines = lanes.map((lane) => {
    const r = lane.width / lane.runMs
    const busyMs = sum(slotsFreeMs(lane))
    // A slot is on average halfway through a task that does not count yet.
    return { r, h: busyMs / lane.runMs + lane.width / 2 - lane.endsMs.length }
  })
  for (let kept = lines; ; ) {
    const finishMs = (tasks + sum(kept.map(({ h }) => h))) / sum(kept.map(({ r }) => r))
    const useful = kept.filter(({ r, h }) => r * finishMs - h >= 0)
    if (useful.length === kept.length || useful.length === 0) {
      return { finishMs, objectives: lines.map(({ r, h }) => Math.max(0, Math.ceil(r * finishMs - h))) }
    }
    kept = useful
  }
}

/**
 * The same idea in whole tasks: the earliest time by which the slots can have finished them all. Near the end of a bag
 * a line hands out fractions of a task, and a slow site that gets one makes everyone wait for the whole of it.
 */
export const splitByWaves: Splitter = (lanes, tasks) => {
  // A late last task costs more at a slow site than at a fast one, so each must finish with its own margin.
  const slots = lanes.map((lane) => slotsFreeMs(lane).map((freeMs) => freeMs + lane.doubtMs))
  const countsBy = (atMs: number): number[] =>
    lanes.map(({ runMs, endsMs }, at) =>
      (slots[at] as number[]).reduce(
        (count, freeMs) => count + Math.max(0, Math.floor((atMs - freeMs) / runMs)),
        endsMs.length,
      ),
    )
  let earlyMs = 0
  let lateMs = Math.min(...lanes.map(({ runMs }, at) => (slots[at]?.[0] ?? 0) + runMs * (tasks + 1)))
  while (lateMs - earlyMs > Math.max(1, lateMs / 1_000)) {
    const middleMs = (earlyMs + lateMs) / 2
    if (sum(countsBy(middleMs)) >= tasks) lateMs = middleMs
    else earlyMs = middleMs
  }
  const finishMs = lanes.reduce((latest, { endsMs }) => endsMs.reduce((a, b) => Math.max(a, b), latest), lateMs)
  return { finishMs, objectives: countsBy(lateMs) }
}

/** When each of the lane's slots can take its next task. */
function slotsFreeMs({ width, endsMs, leadMs }: Lane): number[] {
  return Array.from({ length: width }, (_, slot) => endsMs[slot] ?? leadMs)
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0)
}
