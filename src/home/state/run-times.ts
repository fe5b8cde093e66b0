/**
 * What a home has learnt of how long its users' tasks run. Limits are mostly far too long, and a user's last runs
 * of a command tell more. Losing any of this costs only the quality of estimates.
 */
import type { Context } from '../../context/context.ts'
import { digest } from '../../model/digest.ts'
import type { ExperienceRecord, JobRecord, Paces } from '../../model/records/home.ts'
import { noPaces } from '../../policy/objectives/pace.ts'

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

export class Experience {
  readonly #context: Context
  /** Least recently used first. */
  readonly #records = new Map<number, ExperienceRecord>()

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

  learn({ exact, loose }: Kinds, ranMs: number, paces: Paces | undefined): void {
    this.#update(exact, ranMs).paces = paces ?? this.#records.get(exact)?.paces
    this.#update(loose, ranMs)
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
