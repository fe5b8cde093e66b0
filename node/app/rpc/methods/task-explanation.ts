/** task.explain */
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import { nameOf } from '../../../../src/model/jobs/stages.ts'
import type { HistoryRecord } from '../../../../src/model/records/history.ts'
import type { ResultRecord } from '../../../../src/model/records/home.ts'
import type { Site } from '../../../site/site.ts'
import { presentEvent } from './job-status.ts'
import { isoTime } from './lookup.ts'
import { findTask } from './task-lookup.ts'
import { statusAt } from './tasks.ts'

type Explanation = Result<'task.explain'>

export function explainTask(site: Site, query: CheckedParams<'task.explain'>): Explanation {
  const { jobs } = site.storage
  const { part, position } = findTask(site, query)
  const record = jobs.task(part.id, position)
  const task = statusAt(part, position, record)
  const concernsIt = ({ stage, happening }: HistoryRecord): boolean =>
    stage === (part.stage && nameOf(part.stage)) &&
    ('index' in happening ? happening.index === task.index : part.list.count === 1)
  const waiting = record?.open.find(({ standing, phase }) => standing === 'current' && phase !== 'running')
  return {
    task,
    results: jobs.results(part.id, position).map(present),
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
