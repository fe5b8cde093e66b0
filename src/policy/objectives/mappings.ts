/** The five ways of mapping a bag of tasks to sites (Leal and others). Nodes run DO-AS. */
import { type Splitter, splitByLines, splitByWaves } from './split.ts'

export interface BagPolicy {
  /** `static` fixes the objectives from earlier jobs when the bag begins; `dynamic` renews them as results come. */
  objectives: 'none' | 'static' | 'dynamic'
  /** Advance scheduling: queue tasks at a site without waiting for a free slot. */
  queuesAhead: boolean
  split: Splitter
  /** Without it, the home reacts to each event. */
  pacing?: {
    tasks: number
    everyMs: number
    /** Tasks are taken back from a site that starts none for this long. */
    patienceMs: number
  }
}

export const MAPPINGS = {
  normal: { objectives: 'none', queuesAhead: false },
  so: { objectives: 'static', queuesAhead: false },
  do: { objectives: 'dynamic', queuesAhead: false },
  'so-as': { objectives: 'static', queuesAhead: true },
  'do-as': { objectives: 'dynamic', queuesAhead: true },
} as const satisfies Record<string, Partial<BagPolicy>>

export type Mapping = keyof typeof MAPPINGS

export function defaultBags(mapping: Mapping): BagPolicy {
  return { ...MAPPINGS[mapping], split: splitByWaves }
}

/** With the defaults of GridWay, in which the mappings were published. */
export function paperBags(mapping: Mapping): BagPolicy {
  return { ...MAPPINGS[mapping], split: splitByLines, pacing: { tasks: 15, everyMs: 30_000, patienceMs: 300_000 } }
}
