/** Reads a task's log: from the home's own files once an attempt has ended, and through its host while it runs. */

import { StringDecoder } from 'node:string_decoder'
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Logger } from 'pino'
import type { LogName, LogPage, LogRequest } from '../../../../protocols/files.ts'
import type { SiteId } from '../../../../protocols/ids.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import { hasEnded, type OpenAttempt, type ResultRecord, type TaskRecord } from '../../../../src/model/records/home.ts'
import { errorMessage } from '../../../base/errors.ts'
import { logBytes, readStoredLog } from '../../../files/stored-log.ts'
import type { Storage } from '../../../site/storage.ts'
import type { Call } from '../access.ts'
import { NotFoundError } from '../errors.ts'
import type { QueryComponents } from '../lookup.ts'
import { findTask } from './task-groups.ts'

export type LogComponents = QueryComponents & {
  storage: Pick<Storage, 'blobs' | 'fetched'>
  log: Logger
  readLogAt(host: SiteId, request: LogRequest, signal: AbortSignal): Promise<LogPage | undefined>
}

type Query = CheckedParams<'task.logs'>
type Answer = Result<'task.logs'>

export async function readLog(site: LogComponents, query: Query, call: Call): Promise<Answer> {
  const { log, offset } = query
  const { group, position } = findTask(site, query)
  const jobId = group.id
  const task = site.storage.jobs.task(jobId, position)
  const results = site.storage.jobs.results(jobId, position)
  const source = task && sourceOf(task, results, query.attempt)
  const taskEnded = task ? hasEnded(task.state) : group.progress.cancelled === true

  if (!source) {
    if (query.attempt !== undefined) {
      throw new NotFoundError(`the task has no log of attempt ${query.attempt}: ${task?.started ?? 0} started`)
    }
    return { text: '', attempt: 0, nextOffset: offset, more: false, ended: taskEnded, notice: null }
  }
  if ('outcome' in source) {
    const stored = source.outcome[log]
    const { text, nextOffset } = render(
      query,
      await readStoredLog(site.storage.blobs, stored, offset),
      logBytes(stored),
    )
    if (nextOffset >= logBytes(stored)) markRead(site, source, log)
    const ended = taskEnded || query.attempt !== undefined
    return { text, attempt: source.attempt, nextOffset, more: nextOffset < logBytes(stored), ended, notice: null }
  }

  const request = { type: 'log', job: jobId, placement: source.placement, task: position, log, offset } as const
  const { host, number: attempt } = source
  const page = await site.readLogAt(host.id, request, call.signal).then(
    (found) => found ?? 'cannot read it just now',
    (error) => `cannot be reached (${errorMessage(error)})`,
  )
  if (typeof page === 'string') {
    // The attempt may have ended, and its log come home, while the host was asked. The driver commits that in this turn.
    await nextTurn(undefined, { signal: call.signal })
    if (site.storage.jobs.results(jobId, position).length > results.length) return readLog(site, query, call)
    const notice = `the log is at ${host.name}, which ${page}`
    return { text: '', attempt, nextOffset: offset, more: false, ended: taskEnded, notice }
  }
  const { text, nextOffset } = render(query, page, Infinity)
  // Where a host keeps only a log's end, a reader that the task has outrun would otherwise never reach it.
  const outrun = page.offset > offset && offset > LIMITS.logHalfBytes
  return { text, attempt, nextOffset, more: nextOffset > offset && !outrun, ended: false, notice: null }
}

/** A full disk must not keep anyone from reading. */
function markRead({ storage, log }: LogComponents, result: ResultRecord, name: LogName): void {
  try {
    storage.fetched.mark(result, name)
  } catch (error) {
    log.warn({ err: error }, 'cannot note that a log was read')
  }
}

function sourceOf(
  task: TaskRecord,
  results: ResultRecord[],
  attempt: number | undefined,
): ResultRecord | OpenAttempt | undefined {
  const running = task.open.filter((open) => open.phase === 'running')
  if (attempt !== undefined) {
    return (
      results.findLast((result) => result.attempt === attempt) ?? running.findLast((open) => open.number === attempt)
    )
  }
  return task.decidedBy === undefined ? (running.at(-1) ?? results.at(-1)) : results[task.decidedBy]
}

/** As UTF-8, a character that the page cuts in two is left for the next page. */
function render({ offset, encoding }: Query, page: LogPage, totalBytes: number): Pick<Answer, 'text' | 'nextOffset'> {
  let bytes = Buffer.from(page.base64, 'base64')
  const endOffset = page.offset + bytes.length
  if (encoding === 'utf8' && endOffset < totalBytes && endOffset !== LIMITS.logHalfBytes) {
    bytes = bytes.subarray(0, bytes.length - unfinishedCharacterBytes(bytes))
  }
  const cut = page.offset > offset ? `\n[peerbatch: ${page.offset - offset} bytes of this log were cut here]\n` : ''
  return { text: Buffer.concat([Buffer.from(cut), bytes]).toString(encoding), nextOffset: page.offset + bytes.length }
}

function unfinishedCharacterBytes(bytes: Buffer): number {
  const decoder = new StringDecoder()
  decoder.write(bytes.subarray(-3))
  const isContinuation = (byte: number): boolean => byte >> 6 === 0b10
  return decoder.end() === '' ? 0 : bytes.length - bytes.findLastIndex((byte) => !isContinuation(byte))
}
