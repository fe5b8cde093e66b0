/**
 * Starts and ends the local worker's process.
 * Starting one too many is harmless: a worker's first act is to claim its folder, or else to exit.
 */
import { type ChildProcess, spawn } from 'node:child_process'
import { closeSync, openSync } from 'node:fs'
import { packagePath } from '../../base/package-path.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { endProcess } from '../../execution/processes/end-process.ts'
import { holdersOfOtherVersions, lockHolder } from '../../execution/processes/folder-lock.ts'
import type { ProcessIdentity } from '../../execution/processes/process-table.ts'
import { endOrphans, removeKeptSandboxes } from '../../execution/worker/earlier-attempts.ts'
import { readJournal } from '../../execution/worker/journal.ts'
import {
  attemptFolder,
  keptFolders,
  spooledAttempts,
  WORKER_VERSION,
  workerFolder,
} from '../../execution/worker/layout.ts'

/** Node 20 cannot run TypeScript, so the worker comes from the build even when this file does not. */
const MAIN = 'dist/bundles/command/worker.js'

/** A small heap keeps each fork cheap. */
const NODE_FLAGS = ['--max-semi-space-size=4']

export function runningWorker(folder: SiteFolder): ProcessIdentity | undefined {
  return lockHolder(workerFolder(folder).root, WORKER_VERSION)
}

/** The worker gets a session of its own, so that neither Ctrl-C nor a hangup meant for the node reaches it. */
export function spawnWorker(folder: SiteFolder, program = packagePath(MAIN)): ChildProcess {
  const log = openSync(workerFolder(folder).log, 'a')
  try {
    const args = [...NODE_FLAGS, program, folder.root]
    const env = { ...process.env, NODE_OPTIONS: undefined }
    const child = spawn(process.execPath, args, { env, detached: true, stdio: ['ignore', 'ignore', log] })
    child.unref()
    return child
  } finally {
    closeSync(log)
  }
}

/** Ends the worker and every process of its tasks, those of a killed worker too. Stop the node first. */
export async function endLocalWorker(folder: SiteFolder): Promise<void> {
  const worker = runningWorker(folder)
  if (worker) await endProcess(worker)
  await Promise.all(
    holdersOfOtherVersions(workerFolder(folder).root, WORKER_VERSION).map((earlier) => endProcess(earlier)),
  )
  const attempts = spooledAttempts(folder).map((id) => attemptFolder(folder, id))
  await Promise.all(attempts.map((attempt) => endOrphans(attempt, readJournal(attempt) ?? {})))
  await removeKeptSandboxes(keptFolders(folder))
}
