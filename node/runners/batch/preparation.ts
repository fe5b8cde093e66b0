/**
 * Writes a task's launch plan into its job's folder, as scripts, and stores all that is needed to follow the job.
 * Only then may the job be submitted.
 */

import { randomInt } from 'node:crypto'
import { chmod, chown, mkdir, readdir, stat, writeFile } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { mountedHomeOf } from '../../../protocols/mount-rules.ts'
import { treesOf } from '../../../protocols/software-rules.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { errorCode } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { restoredPaths } from '../../execution/checkpoints/restore.ts'
import { sandboxScript } from '../../execution/isolation/bubblewrap.ts'
import { isOwnersTask } from '../../execution/isolation/rules.ts'
import type { CoveredFolder } from '../../execution/isolation/software-view.ts'
import { softwareView } from '../../execution/isolation/software-view.ts'
import { type DiskLimit, type Limits, planLaunch } from '../../execution/launch-plan.ts'
import { isWarnedAtLimit, killNoticeCommand, warningSignalOf } from '../../execution/scheduler-emulation.ts'
import { unpackTrees } from '../../execution/software/unpacked-trees.ts'
import { assertDatasets, attachingPrefix } from '../../execution/task-files/attachments.ts'
import { assertFreeSpace } from '../../execution/task-files/disk-space.ts'
import { type StagedInput, stageInputs } from '../../execution/task-files/inputs.ts'
import { linkSharedInputs } from '../../execution/task-files/shared-inputs.ts'
import { newLinkPath } from '../../execution/task-files/tmp-link.ts'
import { syncPath } from '../../files/disk-sync.ts'
import type { JobFolder } from './job-folder.ts'
import { copiesFolder } from './job-folder.ts'
import { setSecretsAside } from './job-secrets.ts'
import type { JobSettings } from './job-settings.ts'
import type { BatchJob } from './queue.ts'
import { makeSoftwareFolder } from './software-folders.ts'
import type { Submitter } from './submitter.ts'
import { programOf, startScript, wrapperScript } from './wrapper.ts'

/** For the wrapper to start, and to tidy up after a task's grace. */
const ENDING_SECONDS = 5

export interface Journal
  extends Pick<Launch, 'outputs' | 'linkTargets' | 'mounts' | 'workdir' | 'checkpoint' | 'graceMs'> {
  version: 1
  job: BatchJob
  /** Whose task it is, for the audit log. */
  task?: Pick<Launch, 'origin'> & { jobId?: string; index?: string }
  submitPrefix: string[]
  /** Whether the job's options are partly its user's. */
  hasOwnOptions: boolean
  /** Whom the task runs as, unless it is the owner's. */
  uid?: number
  disk?: DiskLimit
  program: string
  logLimitBytes?: number
  /** The task's own limit. Its job's may be longer by its grace. */
  timeSeconds?: number
  staged: [string, StagedInput][]
  /** Those of them that an earlier attempt made. */
  restored?: string[]
  covered?: CoveredFolder[]
  /** The part of the task's folder that is its $HOME. */
  home?: string
}

interface Preparation {
  folder: JobFolder
  settings: JobSettings
  submitter: Submitter
  site: Pick<SiteFolder, 'blobs' | 'software'>
  stopped(): boolean
}

/** Resolves to undefined if it was stopped. */
export async function prepare(launch: Launch, preparation: Preparation): Promise<Journal | undefined> {
  const { folder, settings, submitter, site, stopped } = preparation
  const { blobs } = site
  const { uid, gid } = await submitter.account()
  const sharesByGroup = uid !== process.getuid?.()
  if (sharesByGroup && uid !== 0 && settings.isFolderPrivate) {
    throw new Error("another Unix account cannot enter the site's folder: set the runner's `folder` in site.yaml")
  }
  await mkdir(folder.root, { recursive: true })
  await mkdir(dirname(folder.shared), { recursive: true, mode: 0o755 })
  const trees = treesOf(launch)
  const isApart = trees.length > 0 && !settings.isFolderPrivate
  const software = isApart ? makeSoftwareFolder(dirname(folder.shared), sharesByGroup ? gid : undefined) : site.software
  const sharedInputs = settings.canMount && launch.resources.nodes === 1 ? folder.sharedInputs : undefined
  const plan = planLaunch(launch, {
    ...settings.host,
    workspace: folder.workspace,
    tmpLink: newLinkPath(),
    software,
    sharedInputs,
  })
  const { account, workspace } = plan
  await assertDatasets(launch)
  await unpackTrees(trees, { blobs, folder: software, isDurable: true })
  assertFreeSpace(dirname(folder.shared), { ...launch, resources: { ...launch.resources, diskMiB: 0 } })
  await mkdir(folder.shared, { mode: 0o700 })
  for (const dir of [workspace.root, workspace.task, workspace.home, workspace.tmp]) await mkdir(dir)
  const { copied, projects } = plan.files
  const staged = await stageInputs(copied, { blobs, to: workspace.task, stopped, projects, isDurable: true })
  if (stopped()) return undefined

  const limits = limitsForWrapper(plan.limits, launch, settings)
  const ownUid =
    uid === 0 && account.kind === 'sandboxed' ? randomInt(account.uids.first, account.uids.last + 1) : undefined
  const start = { dir: folder.shared, gpus: plan.gpus, starter: { uid, gid }, uid: ownUid, diesWithParent: true }
  const sandbox = plan.sandbox && sandboxScript(plan.sandbox, start)
  const view = plan.view && softwareView(plan.view)
  const { graceMs, checkpoint } = launch
  const afterMs = isWarnedAtLimit(launch) && limits.timeSeconds !== undefined ? 1000 * limits.timeSeconds : undefined
  const killNotice = killNoticeCommand(launch)
  const wrapper = wrapperScript(folder, {
    hasKillNotice: killNotice !== undefined,
    limits,
    tmpLink: plan.tmpLink,
    terminates: submitter.queue.terminates,
    modules: settings.host.modules,
    hasSecrets: launch.secrets !== undefined,
    warning:
      graceMs === undefined
        ? undefined
        : { signal: warningSignalOf(launch), graceMs, afterMs, takesCheckpoints: !!checkpoint },
    hasSetup: settings.setup !== undefined,
    sandbox: sandbox?.prefix ?? [...attachingPrefix(plan.files.attached, workspace.task), ...(view?.prefix ?? [])],
    hasSandbox: sandbox !== undefined,
    uid: ownUid,
    sharesByGroup,
  })
  await setSecretsAside(launch, plan, folder)
  // All is flushed, as the job may wait for longer than this machine stays up.
  await writeFile(folder.wrapper, wrapper, { flush: true })
  await writeFile(folder.start, startScript(plan, launch.workdir !== undefined), { flush: true })
  if (killNotice)
    await writeFile(folder.killNotice, startScript({ ...plan, command: killNotice }, false), { flush: true })
  if (settings.setup !== undefined) await writeFile(folder.setup, `${settings.setup}\n`, { flush: true })
  if (plan.script !== undefined) await writeFile(workspace.script, plan.script, { flush: true, mode: 0o700 })
  if (sharesByGroup) await shareWith(gid, folder)
  // Only now, as these are the stored files themselves, which the job's group must not be given.
  await linkSharedInputs(plan.files.linked, {
    blobs,
    to: folder.sharedInputs,
    copies: copiesFolder(dirname(folder.shared)),
  })
  for (const [file, content] of Object.entries(sandbox?.files ?? {})) {
    await writeFile(file, content, { flush: true })
    await chmod(file, 0o644)
  }

  const { cpus, memoryMiB, gpus, gpuType, nodes } = launch.resources
  // A user's own options may name a partition whose limit the task's already reaches.
  const timeSeconds =
    afterMs === undefined || settings.hasOwnOptions
      ? limits.timeSeconds
      : (afterMs + (graceMs ?? 0)) / 1000 + ENDING_SECONDS
  const journal: Journal = {
    version: 1,
    job: {
      name: `peerbatch-${basename(folder.root)}`,
      script: folder.wrapper,
      log: folder.wrapperLog,
      ...{ cpus, memoryMiB, gpus, gpuType, nodes, timeSeconds },
      ...settings.job,
    },
    task: { origin: launch.origin, jobId: launch.env.PEERBATCH_JOB_ID, index: launch.env.PEERBATCH_TASK_INDEX },
    submitPrefix: settings.submitPrefix,
    hasOwnOptions: settings.hasOwnOptions,
    uid: isOwnersTask(launch.origin) ? undefined : (ownUid ?? uid),
    disk: limits.disk,
    program: programOf(plan),
    logLimitBytes: limits.logBytes,
    outputs: launch.outputs,
    linkTargets: launch.linkTargets,
    mounts: launch.mounts,
    home: mountedHomeOf(launch),
    workdir: launch.workdir,
    staged: [...staged],
    restored: restoredPaths(launch),
    checkpoint,
    graceMs,
    timeSeconds: limits.timeSeconds,
    covered: view?.covered,
  }
  await writeFile(folder.journal, JSON.stringify(journal), { flush: true })
  await Promise.all([syncPath(folder.root), syncPath(dirname(folder.root))])
  return journal
}

/** Those of the plan's limits that the wrapper enforces. Memory and processes are left to the batch system. */
function limitsForWrapper(limits: Limits, { origin, workdir }: Launch, { host, hasOwnOptions }: JobSettings): Limits {
  return {
    timeSeconds: limits.timeSeconds,
    logBytes: limits.logBytes,
    // A job under its user's own account or options may have been given other CPUs than the task names.
    cpus: host.account.kind === 'user' || hasOwnOptions ? undefined : limits.cpus,
    // A task that runs in place writes to its user's own folders, which are not measured.
    disk: isOwnersTask(origin) || workdir ? undefined : limits.disk,
  }
}

/** The job's account may change all of the workspace. Beside it, it may add files, but replace none of the node's. */
async function shareWith(gid: number, { shared }: JobFolder): Promise<void> {
  const share = async (path: string, mode: number): Promise<void> => {
    await chown(path, -1, gid).catch((error) => {
      if (errorCode(error) !== 'EPERM') throw error
      throw new Error(`the node's account must be in group ${gid}, the primary group of the account that it submits as`)
    })
    await chmod(path, mode)
  }
  const shareTree = async (dir: string): Promise<void> => {
    for (const entry of await readdir(dir, { withFileTypes: true })) {
      const path = join(dir, entry.name)
      if (entry.isSymbolicLink()) continue
      if (entry.isDirectory()) await shareTree(path)
      else await share(path, dir === shared ? 0o640 : forGroup((await stat(path)).mode | 0o400))
    }
    await share(dir, dir === shared ? 0o3770 : 0o2770)
  }
  await shareTree(shared)
}

/** The job's account reaches an input through its group, which therefore may do what the file's owner may. */
function forGroup(mode: number): number {
  return (mode & 0o707) | ((mode & 0o700) >> 3)
}
