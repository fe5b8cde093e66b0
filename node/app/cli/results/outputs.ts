/** Brings a job's outputs from its home into a folder or bucket: DIR/PATH for an only task, else DIR/[STEP/]INDEX/PATH. */

import { accessSync, constants, existsSync, mkdirSync, statSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { isAddress, isS3, shown } from '../../../../protocols/addresses.ts'
import type { TreeEntry } from '../../../../protocols/files.ts'
import { barePath, isFile, isFolder, outputTreeOf, treeProblems } from '../../../../protocols/tree.ts'
import { counted, firstFew, formatSize } from '../../../../protocols/units.ts'
import { ActionError, InputError } from '../../../base/errors.ts'
import { quoteIfNeeded } from '../../../base/shell-words.ts'
import { buildTree, foldersOf, type PutFile } from '../../../files/build-tree.ts'
import type { Client, JobStatus, Result } from '../../client/index.ts'
import { taskName } from '../../wording/status.ts'
import { withReconnect } from '../connect.ts'
import { interruptibly } from '../exit.ts'
import { note } from '../output.ts'
import { pagesOf } from '../pages.ts'
import { DestinationFolder, type Results } from './destination-folder.ts'

export type TaskOutputs = Result<'job.outputs'>['tasks'][number]

export interface Destination {
  to: string
  merge?: boolean
  step?: string
  attempt?: number
  checkpoint?: boolean
}

export interface Fetched {
  tasks: TaskOutputs[]
  /** As it lies in the folder. */
  tree: TreeEntry[]
}

/** Refuses a folder that could not be written, without making it. */
export async function checkDestination(to: string): Promise<void> {
  if (isS3(to)) return (await import('./s3-delivery.ts')).checkPrefix(to)
  if (isAddress(to))
    throw new InputError(`--to: nothing can be written to ${shown(to)}: name a folder, or s3://BUCKET/PREFIX`)
  let existing = resolve(to)
  while (!existsSync(existing)) existing = dirname(existing)
  if (!statSync(existing).isDirectory()) throw new InputError(`--to: ${existing} is a file: name a folder`)
  try {
    accessSync(existing, constants.W_OK)
  } catch {
    throw new InputError(`cannot write in ${existing}: choose another folder with --to`)
  }
}

/** A folder that was asked for is there afterwards, even if the job made nothing. */
export function makeDestination(to: string): void {
  if (!isS3(to)) mkdirSync(to, { recursive: true })
}

/** The folder is made only if there is something to put in it. A second fetch resumes the first. */
export function fetchOutputs(client: Client, job: JobStatus, destination: Destination): Promise<Fetched> {
  const { jobId, endedAt } = job
  const { to, merge, step, attempt, checkpoint } = destination
  const flags = [
    merge && ' --merge',
    step && ` --step ${step}`,
    attempt && ` --attempt ${attempt}`,
    checkpoint && ' --checkpoint',
  ].filter(Boolean)
  const advice = `\`peerbatch fetch ${jobId} --to ${quoteIfNeeded(to)}${flags.join('')}\` gets the rest`
  return interruptibly(advice, async (signal) => {
    const tasks: TaskOutputs[] = []
    const pages = pagesOf((page) =>
      withReconnect(() => client.call('job.outputs', { jobId, step, attempt, checkpoint, ...page }, { signal }), {
        signal,
      }),
    )
    for await (const page of pages) tasks.push(...page.tasks)
    if (attempt && tasks.length === 0) {
      throw new ActionError(
        `no task has ended an attempt ${attempt}: \`peerbatch tasks ${jobId}\` counts their attempts`,
      )
    }
    if (checkpoint && tasks.length === 0) {
      throw new ActionError(
        'no task has a checkpoint: one comes home at each --checkpoint-every, once all of its paths exist and none is open for writing, and is deleted when its task succeeds',
      )
    }
    if (merge) refuseCollisions(tasks)
    const folderOf = (task: TaskOutputs): string => (merge || !task.folder ? '' : `${task.folder}/`)
    const tree = tasks.flatMap((task) =>
      outputTreeOf(task).map((entry) => ({ ...entry, path: folderOf(task) + entry.path })),
    )
    const taskFolders = tasks.filter(folderOf).map((task) => task.folder)
    const [problem] = treeProblems(tree)
    if (problem) throw new ActionError(`nothing was fetched, as ${problem.message}. Tell the node's administrator`)
    if (isS3(to)) await (await import('./s3-delivery.ts')).deliver(client, to, tree, signal)
    else
      await receive(to, { jobId, tree, taskFolders, step }, (file, path) =>
        withReconnect(() => client.download(file.sha256, path, { signal }), { signal }),
      )
    if (endedAt && !step && !attempt && !checkpoint) await markFetched(client, jobId, endedAt)
    return { tasks, tree }
  })
}

export function describeFetch({ tree }: Fetched, to: string): string {
  const bytes = tree.reduce((sum, entry) => sum + entry.sizeBytes, 0)
  return `fetched ${counted(tree.filter(isFile).length, 'file')} (${formatSize(bytes)}) to ${to}`
}

async function receive(to: string, results: Results, download: PutFile): Promise<void> {
  if (results.tree.length === 0 && !existsSync(to)) return
  mkdirSync(to, { recursive: true })
  const destination = new DestinationFolder(to)
  await destination.prepareFor(results).finally(() => reportMoves(destination))
  const tree = results.tree.filter((entry) => !destination.usersFolders.has(barePath(entry)))
  await buildTree(to, tree, async (file, path) => {
    if (destination.alreadyFetched.has(file.path)) return
    if (existsSync(path))
      throw new ActionError(`two outputs would be ${path}: fetch to a disk that tells names apart by case`)
    await download(file, path)
  })
}

function reportMoves({ moved, hiddenFolder }: DestinationFolder): void {
  if (!hiddenFolder) return
  const named = firstFew(moved.map(quoteIfNeeded))
  note(`moved to ${hiddenFolder}, so as not to be overwritten or mistaken for a result: ${named}`)
}

/** The files are here either way. Without the mark the node keeps its own for longer. */
async function markFetched(client: Client, jobId: string, endedAt: string): Promise<void> {
  await client.call('job.markFetched', { jobId, endedAt }).catch(() => {})
}

/** Tasks may share a folder, and nothing else. */
function refuseCollisions(tasks: TaskOutputs[]): void {
  const makers = new Map<string, TaskOutputs>()
  const refuseIfTaken = (path: string, task: TaskOutputs): void => {
    const other = makers.get(path)
    if (!other) return
    throw new ActionError(
      `tasks ${taskName(other)} and ${taskName(task)} both made ${path}, so nothing was fetched: ` +
        'leave out --merge to give each task a folder',
    )
  }
  for (const task of tasks) {
    for (const { path } of outputTreeOf(task).filter((entry) => !isFolder(entry))) {
      refuseIfTaken(path, task)
      makers.set(path, task)
    }
  }
  for (const task of tasks) for (const folder of foldersOf(outputTreeOf(task))) refuseIfTaken(folder, task)
}
