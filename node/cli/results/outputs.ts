/** Brings a job's outputs from its home into a folder: DIR/PATH for an only task, else DIR/[STEP/]INDEX/PATH. */
import { accessSync, constants, existsSync, statSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { counted, formatSize } from '../../../protocols/units.ts'
import type { Client, JobStatus, Result } from '../../client/index.ts'
import { ActionError, InputError } from '../../errors.ts'
import { quoteIfNeeded } from '../../shell-words.ts'
import { inParallel } from '../in-parallel.ts'
import { interruptibly } from '../interruption.ts'
import { pagesOf } from '../pages.ts'
import { patiently } from '../patience.ts'
import { taskName } from './job-text.ts'
import { OutputFolder } from './output-folder.ts'

const DOWNLOADS_AT_ONCE = 6

export type TaskOutputs = Result<'job.outputs'>['tasks'][number]

interface Destination {
  to: string
  merge?: boolean
  step?: string
  onTask?: (task: TaskOutputs) => void
}

/** Refuses a folder that could not be written, without making it. */
export function checkDestination(to: string): void {
  let existing = resolve(to)
  while (!existsSync(existing)) existing = dirname(existing)
  if (!statSync(existing).isDirectory()) throw new InputError(`--to: ${existing} is a file: name a folder`)
  try {
    accessSync(existing, constants.W_OK)
  } catch {
    throw new InputError(`cannot write in ${existing}: choose another folder with --to`)
  }
}

/** The folder is made only if there is a file to put in it. */
export function fetchOutputs(
  client: Client,
  job: JobStatus,
  { to, merge, step, onTask }: Destination,
): Promise<OutputFolder> {
  const { jobId } = job
  const flags = `${merge ? ' --merge' : ''}${step ? ` --step ${step}` : ''}`
  return interruptibly(
    `\`peerbatch fetch ${jobId} --to ${quoteIfNeeded(to)}${flags}\` gets the rest`,
    async (signal) => {
      const folder = new OutputFolder(to)
      const pages = pagesOf((page) =>
        patiently(() => client.call('job.outputs', { jobId, step, ...page }, { signal }), { signal }),
      )
      for await (const { tasks } of merge ? [await withoutCollisions(pages)] : pages) {
        const files = tasks.flatMap((task) =>
          task.files.map((file) => (merge || !task.folder ? file : { ...file, path: `${task.folder}/${file.path}` })),
        )
        await inParallel(files, DOWNLOADS_AT_ONCE, async (file) => {
          signal.throwIfAborted()
          await folder.receive(file, (target) =>
            patiently(() => client.download(file.sha256, target, { signal }), { signal }),
          )
        })
        for (const task of tasks) onTask?.(task)
      }
      return folder
    },
  )
}

export function describeFetch({ files, bytes, replaced }: OutputFolder, to: string): string {
  const replacing = replaced > 0 ? `, replacing ${replaced} that differed` : ''
  return `fetched ${counted(files, 'file')} (${formatSize(bytes)}) to ${to}${replacing}`
}

async function withoutCollisions(pages: AsyncIterable<{ tasks: TaskOutputs[] }>): Promise<{ tasks: TaskOutputs[] }> {
  const tasks: TaskOutputs[] = []
  for await (const page of pages) tasks.push(...page.tasks)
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
    for (const { path } of task.files) {
      refuseIfTaken(path, task)
      makers.set(path, task)
    }
  }
  // One task's file may also be another's folder.
  for (const [path, task] of makers) {
    for (const { index } of path.matchAll(/\//g)) refuseIfTaken(path.slice(0, index), task)
  }
  return { tasks }
}
