/** The attempts that earlier workers left in the spool. None is ever run again. */

import { existsSync, linkSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'
import type { Outcome } from '../../../protocols/outcome.ts'
import { errorMessage } from '../../base/errors.ts'
import { hashFile } from '../../files/hash-file.ts'
import { Cgroup } from '../processes/cgroup.ts'
import { isAlive, type ProcessIdentity } from '../processes/process-table.ts'
import { TaskProcesses } from '../processes/task-processes.ts'
import { removeTree } from '../task-files/remove-tree.ts'
import { filesOf } from '../task-files/result-files.ts'
import { removeLink } from '../task-files/tmp-link.ts'
import { removeWorkspace } from '../task-files/workspace.ts'
import type { Verdict } from '../verdict.ts'
import { type Attempt, type Logs, withLogs } from './attempt.ts'
import { type Journal, readJournal } from './journal.ts'
import type { AttemptFolder } from './layout.ts'
import { TaskLog } from './task-log.ts'

const POLL_MS = 250

/** For an attempt whose worker is gone. */
export function recoverAttempt(folder: AttemptFolder, journal: Journal): Attempt {
  const logs = reopenLogs(folder)
  const outcome = recoverOutcome(folder, journal, logs).catch((error) => {
    return withLogs({ result: 'fault', reason: errorMessage(error), ranMs: journal.outcome?.ranMs ?? 0 }, logs)
  })
  // Its verdict is settled, and its processes are being ended already.
  return { folder, logs, outcome, stop: () => {} }
}

/** For one that a worker of an earlier version is still running. That worker ends it, and journals the outcome. */
export function inheritAttempt(folder: AttemptFolder, workers: ProcessIdentity[]): Attempt {
  let verdict: Verdict | undefined

  async function follow(): Promise<Outcome> {
    while (workers.some(isAlive)) {
      const journal = readJournal(folder) ?? {}
      if (journal.outcome) break
      if (verdict) await endProcesses(journal)
      await delay(POLL_MS)
    }
    const outcome = await recoverAttempt(folder, readJournal(folder) ?? {}).outcome
    return verdict ? { ...outcome, reason: undefined, exitCode: undefined, ...verdict } : outcome
  }

  return {
    folder,
    get logs() {
      return reopenLogs(folder)
    },
    outcome: follow().catch((error) => ({ result: 'fault', reason: errorMessage(error) })),
    stop(given) {
      verdict ??= given
    },
  }
}

/** Ends the processes of an attempt whose worker died under it, and removes what it had outside its folder. */
export async function endOrphans(folder: AttemptFolder, journal: Journal): Promise<void> {
  if (journal.outcome) return
  await endProcesses(journal)
  if (journal.cgroup) new Cgroup(journal.cgroup).remove()
  if (journal.tmpLink) removeLink(journal.tmpLink)
  await removeWorkspace(folder.isolated)
}

/** Removes the kept sandboxes of a worker that is gone. Call it once the attempts that ran in them have been ended. */
export async function removeKeptSandboxes(folders: AttemptFolder[]): Promise<void> {
  for (const folder of folders) {
    await endOrphans(folder, readJournal(folder) ?? {})
    await removeTree(folder.root)
  }
}

/** Unless the task's first process still lives, the number of its session may be another's by now. */
async function endProcesses({ mark, uid, cgroup, leader }: Journal): Promise<void> {
  if (mark === undefined) return
  await new TaskProcesses({ mark, uid, cgroup }, leader && isAlive(leader) ? leader : undefined).end()
}

async function recoverOutcome(folder: AttemptFolder, journal: Journal, logs: Logs): Promise<Outcome> {
  const { outcome, startedAtMs = Date.now() } = journal
  if (!outcome) {
    await endOrphans(folder, journal)
    for (const name of ['stdout', 'stderr'] as const) {
      if (logs[name].path !== folder[name]) linkSync(logs[name].path, folder[name])
    }
    const ranMs = Math.max(0, Date.now() - startedAtMs)
    return withLogs({ result: 'fault', reason: 'the worker died while the task ran', ranMs }, logs)
  }
  // Nothing was synced, so a power cut can keep the journal and lose the files that it names.
  for (const { file, blob } of filesOf(folder, outcome)) {
    const found = await hashFile(file).catch(() => undefined)
    if (found?.sha256 !== blob.sha256) throw new Error(`${file} was lost or changed after the task ended`)
  }
  return outcome
}

function reopenLogs({ stdout, stderr }: AttemptFolder): Logs {
  return { stdout: reopenLog(stdout), stderr: reopenLog(stderr) }
}

function reopenLog(path: string): TaskLog {
  try {
    // A worker of version 1 has a log's start in PATH.0 until the task ends.
    if (!existsSync(path) && existsSync(`${path}.0`)) return TaskLog.reopen(`${path}.0`)
    return TaskLog.reopen(path)
  } catch (failure) {
    return Object.assign(new TaskLog(path), { failure })
  }
}
