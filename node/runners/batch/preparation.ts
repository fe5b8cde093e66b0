/** Makes an attempt's folders, and stores all that is needed to follow its job. Only then may the job be submitted. */

import { chmod, chown, mkdir, readdir, stat, writeFile } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import type { Launch } from '../../../protocols/worker.ts'
import { errorCode } from '../../base/errors.ts'
import { AREA_MOUNT, planSandbox } from '../../execution/isolation/bubblewrap.ts'
import { isOwnersTask } from '../../execution/isolation/rules.ts'
import { assertFreeSpace } from '../../execution/task-files/disk-space.ts'
import { type StagedInput, stageInputs } from '../../execution/task-files/inputs.ts'
import { logLimitBytes } from '../../execution/task-files/log-limit.ts'
import { newLinkPath } from '../../execution/task-files/tmp-link.ts'
import { CannotStartError } from '../../execution/verdict.ts'
import { writeScript } from '../../execution/worker/program-check.ts'
import { syncPath } from '../../files/disk-sync.ts'
import { bindingPrefix } from './cpu-binding.ts'
import type { JobFolder } from './job-folder.ts'
import type { JobSettings } from './job-settings.ts'
import type { BatchJob } from './queue.ts'
import type { Submitter } from './submitter.ts'
import { programOf, startScript, wrapperScript } from './wrapper.ts'

export interface Journal extends Pick<Launch, 'outputs' | 'workdir'> {
  version: 1
  job: BatchJob
  /** Whose task it is, for the audit log. */
  task?: Pick<Launch, 'origin'> & { jobId?: string; index?: string }
  submitPrefix: string[]
  /** Whether the job's options are partly its user's. */
  hasOwnOptions: boolean
  /** Whom the task runs as, unless it is the owner's. */
  uid?: number
  disk?: JobSettings['disk']
  program: string
  logLimitBytes?: number
  staged: [string, StagedInput][]
}

interface Preparation {
  folder: JobFolder
  terms: JobSettings
  submitter: Submitter
  blobs: string
  stopped(): boolean
}

/** Resolves to undefined if it was stopped. */
export async function prepare(launch: Launch, preparation: Preparation): Promise<Journal | undefined> {
  const { folder, terms, submitter, blobs, stopped } = preparation
  const { uid, gid } = await submitter.account()
  const sharesByGroup = uid !== process.getuid?.()
  if (sharesByGroup && uid !== 0 && terms.isFolderPrivate) {
    throw new Error("another Unix account cannot enter the site's folder: set the runner's `folder` in site.yaml")
  }
  await mkdir(folder.root, { recursive: true })
  await mkdir(dirname(folder.shared), { recursive: true, mode: 0o755 })
  assertFreeSpace(dirname(folder.shared), { ...launch, resources: { ...launch.resources, diskMiB: 0 } })
  await mkdir(folder.shared, { mode: 0o700 })
  for (const dir of [folder.area, folder.work, folder.home, folder.tmp]) await mkdir(dir)
  const staged = await stageInputs(launch.inputs, { blobs, to: folder.work, stopped, isDurable: true })
  if (stopped()) return undefined

  const area = terms.sandbox ? AREA_MOUNT : folder.area
  const command = launch.command ?? writeScript(launch.script ?? '', folder.script, join(area, basename(folder.script)))
  const program = programOf(launch, command)
  if ([...command, ...Object.values(launch.env)].some((text) => text.includes('\0'))) {
    throw new CannotStartError(program, 'an argument or variable holds a NUL character: pass such data in a file')
  }
  const stranger = uid === 0 ? terms.sandbox?.uid : undefined
  // A link in one machine's /tmp is of no use to a task's other machines.
  const tmpLink = terms.sandbox || launch.resources.nodes > 1 ? undefined : newLinkPath()
  const sandbox =
    terms.sandbox &&
    planSandbox({ ...terms.sandbox, area: folder.area, starter: { uid, gid }, uid: stranger }, folder.shared)
  const wrapper = wrapperScript(folder, {
    tmpLink,
    logLimitBytes: logLimitBytes(launch),
    disk: terms.disk,
    terminates: submitter.queue.terminates,
    timeSeconds: launch.timeSeconds,
    hasSetup: terms.setup !== undefined,
    sandbox: [...(terms.boundCpus ? bindingPrefix(terms.boundCpus) : []), ...(sandbox?.prefix ?? [])],
    uid: stranger,
    sharesByGroup,
  })
  await writeFile(folder.wrapper, wrapper, { flush: true })
  await writeFile(folder.start, startScript(launch, command, area, tmpLink), { flush: true })
  if (terms.setup !== undefined) await writeFile(folder.setup, `${terms.setup}\n`, { flush: true })
  // The job may wait for longer than this machine stays up.
  if (launch.script) await syncPath(folder.script)
  if (sharesByGroup) await shareWith(gid, folder)
  for (const [file, content] of Object.entries(sandbox?.files ?? {})) {
    await writeFile(file, content, { flush: true })
    await chmod(file, 0o644)
  }

  const { cpus, memoryMiB, gpus, gpuType, nodes } = launch.resources
  const journal: Journal = {
    version: 1,
    job: {
      name: `peerbatch-${basename(folder.root)}`,
      script: folder.wrapper,
      log: folder.wrapperLog,
      ...{ cpus, memoryMiB, gpus, gpuType, nodes, timeSeconds: launch.timeSeconds },
      ...{
        partition: terms.partition,
        account: terms.account,
        yields: terms.yields,
        comment: terms.comment,
        options: [...terms.options, ...terms.ownOptions],
      },
    },
    task: { origin: launch.origin, jobId: launch.env.PEERBATCH_JOB_ID, index: launch.env.PEERBATCH_TASK_INDEX },
    submitPrefix: terms.submitPrefix,
    hasOwnOptions: terms.ownOptions.length > 0,
    uid: isOwnersTask(launch.origin) ? undefined : (stranger ?? uid),
    disk: terms.disk,
    program,
    logLimitBytes: logLimitBytes(launch),
    outputs: launch.outputs,
    workdir: launch.workdir,
    staged: [...staged],
  }
  await writeFile(folder.journal, JSON.stringify(journal), { flush: true })
  await Promise.all([syncPath(folder.root), syncPath(dirname(folder.root))])
  return journal
}

/** The job's account may change all of the area. Beside it, it may add files, but replace none of the node's. */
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
