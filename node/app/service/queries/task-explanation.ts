/** One task's status, with its attempts and the events of its job that concern it. */

import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import { nameOf } from '../../../../src/model/jobs/stages.ts'
import type { HistoryRecord } from '../../../../src/model/records/history.ts'
import type { ResultRecord } from '../../../../src/model/records/home.ts'
import type { QueryComponents } from '../lookup.ts'
import { isoTime } from '../lookup.ts'
import { presentEvent } from './job-status.ts'
import { findTask } from './task-groups.ts'
import { statusAt } from './tasks.ts'

type Explanation = Result<'task.explain'>

export function explainTask(site: QueryComponents, query: CheckedParams<'task.explain'>): Explanation {
  const { jobs } = site.storage
  const { group, position } = findTask(site, query)
  const record = jobs.task(group.id, position)
  const task = statusAt(group, position, record)
  const concernsIt = ({ stage, happening }: HistoryRecord): boolean =>
    stage === (group.stage && nameOf(group.stage)) &&
    ('index' in happening ? happening.index === task.index : group.list.count === 1)
  const waiting = record?.open.find(({ standing, phase }) => standing === 'current' && phase !== 'running')
  return {
    task,
    results: jobs.results(group.id, position).map(present),
    moves: record?.moves ?? 0,
    expectedStartAt: isoTime(waiting?.expectedStartMs && Math.max(waiting.expectedStartMs, site.clock.nowMs())),
    events: jobs.history(query.jobId).filter(concernsIt).map(presentEvent),
  }
}

function present({ attempt, site, startedMs, outcome }: ResultRecord): Explanation['results'][number] {
  return {
    attempt,
    site,
    result: outcome.result,
    reason: outcome.reason ?? null,
    startedAt: isoTime(startedMs),
    ranSeconds: outcome.ranMs === undefined ? null : outcome.ranMs / 1000,
  }
}
