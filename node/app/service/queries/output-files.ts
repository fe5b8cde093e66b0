/** A job's outputs where `fetch` would put them, task after task, and the start of one of them. */
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Sha256 } from '../../../../protocols/ids.ts'
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import { EMPTY_SHA256 } from '../../../../protocols/tree.ts'
import { InputError } from '../../../base/errors.ts'
import { PREVIEW_BYTES, previewOf } from '../../../documents/file-preview.ts'
import type { Storage } from '../../../site/storage.ts'
import type { Call } from '../access.ts'
import { NotFoundError } from '../errors.ts'
import type { QueryComponents } from '../lookup.ts'
import { findTask, groupsOf } from './task-groups.ts'
import { outputs } from './tasks.ts'

export type FileComponents = { storage: Pick<Storage, 'blobs' | 'sizeFor'> }
export type TaskOutputs = Result<'job.outputs'>['tasks'][number]

type Query = CheckedParams<'job.files'>

/** How many tasks are searched for one with outputs, and how many are then read, before the node may do other work. */
const IN_ONE_TURN = { searched: 5_000, read: 100 }

const NAMES = new Intl.Collator('en', { numeric: true })

/** The ended tasks between two positions among the job's. Most of those that made nothing are left out. */
export async function* outputsOfTasks(
  site: QueryComponents,
  { jobId, step }: Pick<Query, 'jobId' | 'step'>,
  signal: AbortSignal,
  [from, to] = [0, Infinity],
): AsyncGenerator<TaskOutputs & { position: number }> {
  for (const { id, offset, list, stage } of groupsOf(site, jobId, step)) {
    const end = Math.min(list.count, to - offset)
    for (let at = Math.max(0, from - offset); at < end; ) {
      const searchedTo = Math.min(end, at + IN_ONE_TURN.searched)
      const first = site.storage.jobs.firstWithOutputs(id, at, searchedTo)
      at = first === undefined ? searchedTo : end
      if (first !== undefined) {
        const limit = Math.min(IN_ONE_TURN.read, end - first)
        const page = outputs(site, { jobId, step: stage?.step, limit, cursor: String(offset + first) })
        if (page.nextCursor !== null) at = Number(page.nextCursor) - offset
        // A page may run on into the step's next round.
        for (const task of page.tasks.filter(({ round }) => round === (stage?.round ?? null))) {
          yield { ...task, position: offset + (list.positionOf(task.index) as number) }
        }
      }
      await nextTurn(undefined, { signal })
    }
  }
}

export function fetchedPath({ folder }: TaskOutputs, path: string): string {
  return folder ? `${folder}/${path}` : path
}

/** A cursor is a task's position, and how many of its files to skip. */
export async function files(site: QueryComponents, query: Query, { signal }: Call): Promise<Result<'job.files'>> {
  const [, start, skipped] = /^(\d{1,15})\.(\d{1,15})$/.exec(query.cursor ?? '0.0')?.map(Number) ?? []
  if (start === undefined) throw new InputError('cursor: give the nextCursor of the page before, or none')
  const only = query.index === undefined ? undefined : findTask(site, query)
  const position = only && only.group.offset + only.position
  const span: [number, number] = position === undefined ? [start, Infinity] : [position, position + 1]
  const page: Result<'job.files'>['files'] = []
  for await (const task of outputsOfTasks(site, query, signal, span)) {
    const { step, round, index, state } = task
    for (const [at, { path, sha256, sizeBytes }] of task.files
      .sort((a, b) => NAMES.compare(a.path, b.path))
      .entries()) {
      if (task.position === start && at < (skipped as number)) continue
      if (page.length === query.limit) return { files: page, nextCursor: `${task.position}.${at}` }
      page.push({ path: fetchedPath(task, path), sha256, sizeBytes, step, round, index, state })
    }
  }
  return { files: page, nextCursor: null }
}

/** The size of a file of the user's. Anyone else's looks absent. */
export function sizeOfOwn({ storage }: FileComponents, user: string, sha256: Sha256): number {
  const sizeBytes = sha256 === EMPTY_SHA256 ? 0 : storage.sizeFor(user, sha256)
  if (sizeBytes === undefined) throw new NotFoundError(`you have no file ${sha256} here: job.files lists a job's files`)
  return sizeBytes
}

export async function preview(
  site: FileComponents,
  { sha256, name }: CheckedParams<'blob.preview'>,
  { caller }: Call,
): Promise<Result<'blob.preview'>> {
  const isCut = sizeOfOwn(site, caller.user, sha256) > PREVIEW_BYTES
  return previewOf(name, await site.storage.blobs.readPart(sha256, 0, PREVIEW_BYTES), isCut)
}
