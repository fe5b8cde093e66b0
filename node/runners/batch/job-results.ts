/** Adds an ended task's outputs and logs to its verdict. */

import { mkdir, rm, symlink } from 'node:fs/promises'
import { join } from 'node:path'
import { LIMITS } from '../../../protocols/limits.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import { MODE_BITS } from '../../../protocols/tree.ts'
import { withoutPaths } from '../../execution/checkpoints/restore.ts'
import { SANDBOX_WORKSPACE } from '../../execution/isolation/bubblewrap.ts'
import { blameMovedFolder } from '../../execution/isolation/software-view.ts'
import { blameFullDisk, LAST_WORDS_BYTES, retryWhileDiskFull } from '../../execution/task-files/disk-space.ts'
import { logLimitReason } from '../../execution/task-files/log-limit.ts'
import { keepCopies, keepInPlace, type OutputKeeper } from '../../execution/task-files/output-keeper.ts'
import { withOutputs, withoutOutputs } from '../../execution/task-files/outputs.ts'
import { withLostLog } from '../../execution/verdict.ts'
import { type JobFolder, MARKER_FILES } from './job-folder.ts'
import { readMasked } from './job-secrets.ts'
import { readUsage } from './job-usage.ts'
import type { Journal } from './preparation.ts'
import { keepLog, readEnd, sizeOf } from './shared-files.ts'

/** Waits out a full disk, until `signal` aborts. Never rejects. */
export async function collect(
  verdict: Outcome,
  journal: Journal,
  folder: JobFolder,
  signal: AbortSignal,
): Promise<Outcome> {
  const lastWords = await readEnd(folder.liveLogs.stderr, LAST_WORDS_BYTES).catch(() => '')
  const cause = blameMovedFolder(verdict, journal.covered)
  const isOwn = cause.exitCode !== undefined && !journal.workdir
  const ended = { ranMs: verdict.ranMs, ...(isOwn ? blameFullDisk(cause, folder.shared, lastWords) : cause) }
  const outcome: Outcome =
    journal.workdir || ended.result === 'fault' ? { ...ended } : await withJobsOutputs(ended, journal, folder, signal)
  outcome.usage = await readUsage(folder)
  const { logLimitBytes = Infinity } = journal
  const sizes = await Promise.all(Object.values(folder.liveLogs).map((path) => sizeOf(path).catch(() => 0)))
  const isRunaway = sizes.reduce((sum, size) => sum + size) > logLimitBytes
  if (isRunaway && ended.result !== 'cancelled') {
    Object.assign(outcome, { result: 'failed', reason: logLimitReason(logLimitBytes), exitCode: undefined })
  }
  for (const name of ['stdout', 'stderr'] as const) {
    try {
      outcome[name] = await retryWhileDiskFull(
        async () => keepLog(folder.liveLogs[name], folder[name], isRunaway, await readMasked(folder)),
        signal,
      )
    } catch (error) {
      Object.assign(outcome, withLostLog(outcome, name, error))
    }
  }
  return outcome
}

async function withJobsOutputs(
  ended: Outcome,
  journal: Journal,
  folder: JobFolder,
  signal: AbortSignal,
): Promise<Outcome> {
  try {
    const keeper = await retryWhileDiskFull(() => keeperFor(journal, folder, signal), signal)
    const source = { from: folder.work, seenAs: `${SANDBOX_WORKSPACE}/task`, keeper, modes: await readModes(folder) }
    const maxBytes = journal.disk && journal.disk.bytes + journal.disk.inputBytes
    return await withOutputs(ended, {
      ...source,
      maxBytes,
      patterns: journal.outputs,
      linkTargets: journal.linkTargets,
      mounts: journal.mounts,
      home: journal.home,
      staged: withoutPaths(new Map(journal.staged), journal.restored),
    })
  } catch (error) {
    return withoutOutputs(ended, error)
  }
}

async function keeperFor({ uid }: Journal, { work, task }: JobFolder, signal: AbortSignal): Promise<OutputKeeper> {
  // An earlier node may have got this far.
  await rm(task, { recursive: true, force: true })
  if (uid === undefined) {
    await symlink(work, task)
    return keepInPlace(work, signal)
  }
  await mkdir(task)
  // Inputs stay the node's, and a shared disk may give a job's files another owner.
  return keepCopies(task, (stats) => stats.uid === uid || stats.nlink === 1, { signal })
}

/** What the wrapper noted before it opened the task's files to the node. */
async function readModes({ shared }: JobFolder): Promise<Map<string, number>> {
  const notes = await readEnd(join(shared, MARKER_FILES.modes), LIMITS.frameBytes)
  const found = notes.split('\0').flatMap((note) => {
    const [, mode, path] = /^([0-7]{1,4}) (.+)$/s.exec(note) ?? []
    return mode && path ? [[path, Number.parseInt(mode, 8) & MODE_BITS] as const] : []
  })
  return new Map(found)
}
