/**
 * The one place where run times are learned. Limits are mostly far too long, and a user's last runs of a command tell
 * more. Losing any of this costs only the quality of estimates.
 */

import type { Context } from '../../context/context.ts'
import { getOrAdd } from '../../model/collections/multimap.ts'
import { digest } from '../../model/digest.ts'
import type { ExperienceRecord, JobProgress, JobRecord, Paces } from '../../model/records/home.ts'
import type { Results } from '../../policy/burst/run-estimate.ts'
import { type Finding, RunTimeMonitor } from '../../policy/burst/run-time-monitor.ts'
import { noPaces, observe } from '../../policy/objectives/pace.ts'
import type { Share } from './share.ts'

const KINDS_KEPT = 10_000
const RUNS_KEPT = 2

/** The kinds of work that a job belongs to: the very same request, and anything by that user with that program. */
export interface Kinds {
  exact: number
  loose: number
}

export function kindsOf({ user, spec: { command, script, resources, inputs } }: JobRecord): Kinds {
  return {
    exact: digest(JSON.stringify([user, command, script, resources, inputs.slice(0, 10).map(({ path }) => path)])),
    loose: digest(JSON.stringify([user, command?.slice(0, 2), script])),
  }
}

/** Stands for the site's own machines, where others go by their type of instance. */
export const OWN_MACHINES = ''

/** One step of what a user submitted. Later rounds of a step go on from what earlier ones have shown. */
export interface Step {
  readonly submitted: object
  readonly stage?: { readonly step: string }
}

interface Learner {
  readonly kinds: Kinds
  readonly progress: JobProgress
  readonly bag?: { paces: Paces }
}

export type LearntRunTimes = Pick<RunTimes, 'expectedMs' | 'paces'>

export class RunTimes {
  readonly #context: Context
  /** Least recently used first. */
  readonly #records = new Map<number, ExperienceRecord>()

  /** By step, and then by type of machine. They are not stored. */
  readonly #monitors = new WeakMap<object, Map<string, Map<string, RunTimeMonitor>>>()

  constructor(context: Context) {
    this.#context = context
  }

  load(records: ExperienceRecord[]): void {
    for (const record of records.toSorted((a, b) => a.usedMs - b.usedMs)) this.#records.set(record.kind, record)
  }

  expectedMs({ exact, loose }: Kinds): number | undefined {
    if (!this.#context.settings.casa.learnsRunTimes) return undefined
    const recentMs = (this.#records.get(exact) ?? this.#records.get(loose))?.recentMs
    return recentMs && recentMs.reduce((sum, ms) => sum + ms) / recentMs.length
  }

  /** A job's own copy, to go on from. */
  paces({ exact }: Kinds): Paces {
    const paces = this.#records.get(exact)?.paces ?? noPaces()
    // This job's first results soon outweigh those of earlier jobs, whose data may have been larger or smaller.
    return { ...paces, sites: paces.sites.map((pace) => ({ ...pace, weight: Math.min(pace.weight, 1) })) }
  }

  /** The results of a step on this site's machines, by their type. */
  byMachine(step: Step): ReadonlyMap<string, { readonly results: Results }> {
    return this.#monitorsOf(step)
  }

  /** From a success at any site. `ranMs` is scaled to a task of the job's mean size. */
  learnAtSite({ kinds, progress, bag }: Learner, { host, width }: Share, ranMs: number): void {
    progress.ranMs += ranMs
    if (bag) observe(bag.paces, host.name, ranMs, Math.max(1, width), this.#context.nowMs)
    this.#update(kinds.exact, ranMs).paces = bag?.paces ?? this.#records.get(kinds.exact)?.paces
    this.#update(kinds.loose, ranMs)
  }

  /** From a success at this site, where the type of machine is known. Returns what it shows against the plan. */
  learnOnMachine(step: Step, type: string, ranMs: number, width: number): Finding | undefined {
    return this.#monitorOf(step, type).add(ranMs, width, this.#context.nowMs)
  }

  /** What a plan takes a task to need on a type that has no results yet. The first results are held against it. */
  noteGuess(step: Step, type: string, runMs: number): void {
    this.#monitorOf(step, type).guessMs = runMs
  }

  #monitorOf(step: Step, type: string): RunTimeMonitor {
    return getOrAdd(this.#monitorsOf(step), type, () => new RunTimeMonitor())
  }

  #monitorsOf({ submitted, stage }: Step): Map<string, RunTimeMonitor> {
    const steps = getOrAdd(this.#monitors, submitted, () => new Map())
    return getOrAdd(steps, stage?.step ?? '', () => new Map())
  }

  #update(kind: number, ranMs: number): ExperienceRecord {
    const { effects, nowMs } = this.#context
    const record = this.#records.get(kind) ?? { kind, recentMs: [], usedMs: nowMs }
    record.recentMs = [...record.recentMs, ranMs].slice(-RUNS_KEPT)
    record.usedMs = nowMs
    this.#records.delete(kind)
    this.#records.set(kind, record)
    effects.write({ kind: 'experience', record })
    if (this.#records.size > KINDS_KEPT) {
      const [oldest = record] = this.#records.values()
      this.#records.delete(oldest.kind)
      effects.write({ kind: 'delete-experience', record: oldest })
    }
    return record
  }
}
