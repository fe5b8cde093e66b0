/** Adds an ended task's outputs and logs to its verdict. */
import type { Outcome } from '../../../protocols/outcome.ts'
import { errorMessage } from '../../errors.ts'
import { collectOutputs } from '../../worker/outputs.ts'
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
    const { files: outputs, problem } = await collectOutputs(folder.task, journal.outputs, new Map(journal.staged))
    if (succeeded && problem) return { ...ended, outputs, result: 'failed', reason: `outputs: ${problem}` }
    return { ...ended, outputs }
  } catch (error) {
    if (!succeeded) return { ...ended }
    return { result: 'fault', reason: `cannot collect the outputs: ${errorMessage(error)}`, ranMs: ended.ranMs }
  }
}
