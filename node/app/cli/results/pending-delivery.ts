/**
 * Delivers outputs from the user's own machine, where the node cannot: it has no account of theirs, or lacks their
 * folder. Where they go is kept here from the submit on, so that no node can choose what is written.
 */

import { mkdirSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import type { Blob, TreeEntry } from '../../../../protocols/files.ts'
import { specOfStep } from '../../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { outputTreeOf, treeProblems } from '../../../../protocols/tree.ts'
import { counted } from '../../../../protocols/units.ts'
import { readJson, writeJson } from '../../../base/durable-file.ts'
import { ActionError, errorMessage } from '../../../base/errors.ts'
import { sha256Of } from '../../../files/hash-file.ts'
import type { Client, JobStatus } from '../../client/index.ts'
import { taskName } from '../../wording/status.ts'
import { withReconnect } from '../connect.ts'
import { note } from '../output.ts'
import { pagesOf } from '../pages.ts'
import { userCache } from '../user-cache.ts'

interface Pending {
  spec: JobSpec
  /** The sizes of its inputs, by hash. */
  inputBytes: Record<string, number>
}

export function withoutDelivery({ deliver: _deliver, ...spec }: JobSpec): JobSpec {
  const steps = Object.entries(spec.steps ?? {}).map(([name, { deliver: _deliver, ...step }]) => [name, step])
  return spec.steps ? { ...spec, steps: Object.fromEntries(steps) } : spec
}

export function keepPendingDelivery(jobId: string, spec: JobSpec, inputs: Iterable<Blob>): void {
  const pending: Pending = {
    spec,
    inputBytes: Object.fromEntries(Array.from(inputs, ({ sha256, sizeBytes }) => [sha256, sizeBytes])),
  }
  mkdirSync(folderOf(jobId), { recursive: true, mode: 0o700 })
  writeJson(join(folderOf(jobId), 'job.json'), pending)
}

/** Delivers each task that has ended, once. False if the job's delivery was not left to this machine. */
export async function deliverIfPending(client: Client, { jobId, endedAt }: JobStatus): Promise<boolean> {
  const pending = readJson<Pending>(join(folderOf(jobId), 'job.json'))
  if (!pending) return false
  const [{ deliver }, { journalIn }, { originalsOf, placesOf }] = await Promise.all([
    import('../../../delivery/deliver.ts'),
    import('../../../delivery/journal.ts'),
    import('../../../delivery/order.ts'),
  ])
  let count = 0
  let isWhole = endedAt !== null
  for await (const { tasks } of pagesOf((page) =>
    withReconnect(() => client.call('job.outputs', { jobId, ...page })),
  )) {
    for (const task of tasks) {
      const outputs = outputTreeOf(task)
      // A retry gives a task other outputs.
      const journal = join(folderOf(jobId), sha256Of(JSON.stringify([task.folder, outputs])))
      const spec = task.step ? specOfStep(pending.spec, task.step) : pending.spec
      if (!spec.deliver || readJson(`${journal}.done`)) continue
      const inputs = spec.inputs.map((input) => ({ ...input, sizeBytes: pending.inputBytes[input.sha256] ?? 0 }))
      const download = ({ sha256 }: TreeEntry, to: string): Promise<void> =>
        withReconnect(() => client.download(sha256, to))
      try {
        const [problem] = treeProblems(outputs)
        if (problem) throw new Error(problem.message)
        const { notice, isPartial } = await deliver(
          { jobId, ...placesOf(spec, homedir()), outputs, originals: originalsOf(outputs, inputs) },
          download,
          journalIn(journal),
        )
        if (notice) note(`warning: task ${taskName(task)}: ${notice}`)
        isWhole &&= !isPartial
      } catch (error) {
        throw new ActionError(
          `cannot deliver task ${taskName(task)}: ${errorMessage(error)}. \`peerbatch fetch ${jobId} --in-place\` tries again`,
        )
      }
      writeJson(`${journal}.done`, true)
      count++
    }
  }
  if (endedAt && isWhole) await client.call('job.markFetched', { jobId, endedAt })
  note(count > 0 ? `delivered the outputs of ${counted(count, 'task')}` : 'no outputs are left to deliver')
  return true
}

function folderOf(jobId: string): string {
  return join(userCache('deliveries'), encodeURIComponent(jobId))
}
