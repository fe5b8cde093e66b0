/** Where a batch runner keeps an attempt: what the job needs in a folder that compute hosts share, the rest in the site's. */
import { join } from 'node:path'
import type { LogName } from '../../../protocols/files.ts'
import { type BatchRunnerConfig, runnerName } from '../../../protocols/runners.ts'
import { InputError } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import type { ResultFolder } from '../../execution/task-files/result-files.ts'
import { workspaceAt } from '../../execution/task-files/workspace.ts'

/** The files by which a wrapper reports to the node, in the shared folder. */
export const MARKER_FILES = {
  /** A folder. The task runs if the wrapper makes it first, and never runs if the node does. */
  claim: 'claim',
  /** Whether the task's program could be started. Empty if its sandbox could not. */
  began: 'began',
  /** The wrapper got SIGTERM. */
  terminated: 'terminated',
  /** The wrapper ended the task at its time limit. */
  overtime: 'overtime',
  /** The task went past its disk limit. */
  overfull: 'overfull',
  /** The modes in the task's folder as the task left them, where the wrapper then changes them. */
  modes: 'modes',
  /** What the task has used: see job-usage.ts. */
  times: 'times',
  samples: 'samples',
  reaped: 'reaped',
  /** The node's: it holds a word that the wrapper repeats at the end of `writing`, its list of files open for writing. */
  ask: 'ask',
  writing: 'writing',
  /** The node's: the task is to be warned, and then ended. */
  stop: 'stop',
  /** How the task's files stood when the wrapper warned it. */
  warning: 'warning',
  /** The task outlasted its grace. */
  killed: 'killed',
  /** A folder. A batch script's log has been told why it was killed. */
  noticed: 'noticed',
  /** The exit status, as one line. */
  status: 'status',
} as const

/** `root` lies in the site's folder, and holds the results and the first three files here. */
export interface JobFolder extends ResultFolder {
  /** It is written once, before the job is submitted. */
  journal: string
  /** The verdict, once there is one. */
  verdict: string
  /** There once the node has no more use for the attempt. */
  forgotten: string
  /** The values that are to be masked in the task's logs. */
  masked: string
  /** On the disk that the compute hosts share. It holds all that follows. */
  shared: string
  workspace: string
  /** The task's working folder. Once it has ended, `task` holds copies of its outputs, or is a link to this. */
  work: string
  sharedInputs: string
  wrapper: string
  setup: string
  start: string
  /** As `start`, for the command that tells a batch script's log why it was killed. */
  killNotice: string
  /** The lines that export the task's secrets, which no script holds. */
  secrets: string
  /** The output of the wrapper and of the setup script. */
  wrapperLog: string
  liveLogs: Record<LogName, string>
}

/** One system or another reads these in a path as a pattern, a list or a quote. */
const UNFIT_IN_PATH = /[%\\$:,"'\n]/

/** Where a runner's jobs have their shared folders. */
export function sharedFolder(site: SiteFolder, config: BatchRunnerConfig): string {
  const path = config.folder ?? join(site.batch, runnerName(config), 'jobs')
  const [unfit] = UNFIT_IN_PATH.exec(path) ?? []
  if (!unfit) return path
  const fix = "set the runner's `folder` in site.yaml to a path without it"
  throw new InputError(`a batch system cannot use ${path}, as it holds ${JSON.stringify(unfit)}: ${fix}`)
}

/** Where a runner whose folder is on another disk than the site's keeps its one copy of each shared input. */
export function copiesFolder(runnersFolder: string): string {
  return join(runnersFolder, 'shared-inputs')
}

export function jobFolder(root: string, shared: string): JobFolder {
  const workspace = join(shared, 'area')
  return {
    root,
    journal: join(root, 'journal'),
    verdict: join(root, 'verdict'),
    forgotten: join(root, 'forgotten'),
    masked: join(root, 'masked'),
    stdout: join(root, 'stdout'),
    stderr: join(root, 'stderr'),
    task: join(root, 'task'),
    shared,
    workspace,
    work: workspaceAt(workspace).task,
    sharedInputs: join(shared, 'shared-inputs'),
    wrapper: join(shared, 'wrapper'),
    setup: join(shared, 'setup'),
    start: join(shared, 'start'),
    killNotice: join(shared, 'kill-notice'),
    secrets: join(shared, 'secrets'),
    wrapperLog: join(shared, 'wrapper.log'),
    liveLogs: { stdout: join(shared, 'stdout'), stderr: join(shared, 'stderr') },
  }
}
