/** job.steps */
import type { JobId } from '../../../../protocols/ids.ts'
import type { StepStatus } from '../../../../protocols/rpc/tasks.ts'
import type { Result, State } from '../../../../protocols/rpc.ts'
import { append } from '../../../../src/model/collections/multimap.ts'
import { freshProgress, jobState } from '../../../../src/model/records/home.ts'
import type { Site } from '../../../site/site.ts'
import { type Part, partsOf } from './parts.ts'

export function steps(site: Site, id: JobId): Result<'job.steps'> {
  const rounds = new Map<string, Part[]>()
  for (const part of partsOf(site, id)) if (part.stage) append(rounds, part.stage.step, part)
  return { steps: [...rounds].map(([name, parts]) => present(name, parts)) }
}

function present(name: string, rounds: Part[]): StepStatus {
  const last = rounds.at(-1) as Part
  const { stage, progress, obstacle } = rounds.find((part) => jobState(part.progress) !== 'succeeded') ?? last
  const { counts } = freshProgress(last.id, 0)
  for (const round of rounds) {
    for (const state of Object.keys(counts) as State[]) counts[state] += round.progress.counts[state]
  }
  const state = jobState(progress)
  return {
    name,
    needs: last.stage?.needs.map((need) => need.stage.step) ?? [],
    rounds: stage?.rounds ?? null,
    round: stage?.round ?? null,
    // It did nothing wrong if only its needs failed.
    state: state === 'failed' && progress.counts.failed === 0 ? 'cancelled' : state,
    reason: obstacle ?? progress.firstFailure ?? null,
    taskCount: last.list.count * rounds.length,
    counts,
  }
}
