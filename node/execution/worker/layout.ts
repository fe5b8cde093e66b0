/** Where the local worker keeps things. The node and the worker both derive every path from here. */
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import type { LogName } from '../../../protocols/files.ts'
import type { AttemptId } from '../../../protocols/ids.ts'
import { errorCode } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { type Workspace, workspaceAt } from '../task-files/workspace.ts'

/**
 * A worker outlives its node, so after an upgrade one of an earlier version may still be running tasks. It finds no
 * socket of its version, and so gets no more. The new worker starts beside it, and reports on those tasks too.
 */
export const WORKER_VERSION = 5

export const SOCKET_NAME = `socket.${WORKER_VERSION}`

export interface WorkerFolder {
  /** Private to the site's owner, which is all that guards the socket. */
  root: string
  /** The worker's standard error. */
  log: string
  pipes: string
}

export function workerFolder(site: SiteFolder): WorkerFolder {
  const root = join(site.root, 'worker')
  return { root, log: join(root, 'worker.log'), pipes: join(root, 'pipes') }
}

/** It is the workspace of a task that is not isolated. A log that is too long to travel inline lies under its name. */
export interface AttemptFolder extends Workspace, Record<LogName, string> {
  journal: string
  /** Where an isolated task works instead. Its outputs are then copied to `task`. */
  isolated: string
  sharedInputs: string
}

export function attemptFolder(site: SiteFolder, attempt: AttemptId): AttemptFolder {
  return folderAt(join(site.work, attempt))
}

const KEPT = 'sandbox.'

/** A kept sandbox has a folder like an attempt's, under a name that no attempt can have. */
export function keptFolder(site: SiteFolder, name: string): AttemptFolder {
  return folderAt(join(site.work, KEPT + name))
}

export function keptFolders(site: SiteFolder): AttemptFolder[] {
  return namesIn(site.work)
    .filter((name) => name.startsWith(KEPT))
    .map((name) => folderAt(join(site.work, name)))
}

function folderAt(root: string): AttemptFolder {
  const logs = { stdout: `${root}/stdout`, stderr: `${root}/stderr` }
  return {
    ...workspaceAt(root),
    ...logs,
    journal: `${root}/journal`,
    isolated: `${root}/area`,
    sharedInputs: `${root}/shared`,
  }
}

/** The attempts that have a folder in the spool. Anything else there, such as `lost+found`, is left alone. */
export function spooledAttempts(site: SiteFolder): AttemptId[] {
  return namesIn(site.work).filter((name): name is AttemptId => /^[a-z0-9]{1,64}$/.test(name))
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder)
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return []
    throw error
  }
}
