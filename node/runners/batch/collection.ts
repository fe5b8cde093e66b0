/** Adds an ended task's outputs and logs to its verdict. */
import type { Stats } from 'node:fs'
import { mkdir, rm, symlink } from 'node:fs/promises'
import type { Outcome } from '../../../protocols/outcome.ts'
import { errorMessage } from '../../errors.ts'
import { exportOutputs } from '../../isolation/export-outputs.ts'
import { type Collected, collectOutputs } from '../../worker/outputs.ts'
import type { JobFolder } from './job-folder.ts'
import type { Journal } from './preparation.ts'
import { keepLog } from './shared-files.ts'

/** Never rejects. */
export async function collect(ended: Outcome, journal: Journal, folder: JobFolder): Promise<Outcome> {
  const outcome = journal.workdir || ended.result === 'fault' ? { ...ended } : await withOutputs(ended, journal, folder)
  for (const name of ['stdout', 'stderr'] as const) {
    try {
      outcome[name] = await keepLog(folder.liveLogs[name], folder[name])
    } catch (error) {
      outcome.reason = [outcome.reason ?? [], `${name} could not be kept: ${errorMessage(error)}`].flat().join('; ')
    }
  }
  return outcome
}

async function withOutputs(ended: Outcome, journal: Journal, folder: JobFolder): Promise<Outcome> {
  const succeeded = ended.result === 'succeeded'
  try {
    const { files: outputs, problem } = await gather(journal, folder)
    if (succeeded && problem) return { ...ended, outputs, result: 'failed', reason: `outputs: ${problem}` }
    return { ...ended, outputs }
  } catch (error) {
    if (!succeeded) return { ...ended }
    return { result: 'fault', reason: `cannot collect the outputs: ${errorMessage(error)}`, ranMs: ended.ranMs }
  }
}

async function gather(
  { uid, outputs: patterns, staged: inputs }: Journal,
  { work, task }: JobFolder,
): Promise<Collected> {
  const staged = new Map(inputs)
  // An earlier node may have got this far.
  await rm(task, { recursive: true, force: true })
  if (uid === undefined) {
    await symlink(work, task)
    return collectOutputs(work, patterns, staged)
  }
  await mkdir(task)
  // Inputs stay the node's, and a shared disk may give a job's files another owner.
  const isOwn = (stats: Stats): boolean => stats.uid === uid || stats.nlink === 1
  const refusal = await exportOutputs({ from: work, to: task, patterns, staged, isOwn })
  const { files, problem } = await collectOutputs(task, patterns, staged)
  return { files, problem: refusal ?? problem }
}
