/** The status of a workflow's steps, each summed over its rounds. */

import type { StepStatus } from '../../../../protocols/rpc/tasks.ts'
import type { Result, State } from '../../../../protocols/rpc.ts'
import { append } from '../../../../src/model/collections/multimap.ts'
import { freshProgress, jobState } from '../../../../src/model/records/home.ts'
import type { OfJob, QueryComponents } from '../lookup.ts'
import { groupsOf, type TaskGroup } from './task-groups.ts'

export function steps(site: QueryComponents, { jobId: id }: OfJob): Result<'job.steps'> {
  const rounds = new Map<string, TaskGroup[]>()
  for (const group of groupsOf(site, id)) if (group.stage) append(rounds, group.stage.step, group)
  return { steps: [...rounds].map(([name, groups]) => present(name, groups)) }
}

function present(name: string, rounds: TaskGroup[]): StepStatus {
  const last = rounds.at(-1) as TaskGroup
  const { stage, progress, obstacle } = rounds.find((group) => jobState(group.progress) !== 'succeeded') ?? last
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
    // A step with no failed task of its own was stopped by a step that it needs, so it shows as cancelled.
    state: state === 'failed' && progress.counts.failed === 0 ? 'cancelled' : state,
    reason: obstacle ?? progress.firstFailure ?? null,
    taskCount: last.list.count * rounds.length,
    counts,
  }
}
