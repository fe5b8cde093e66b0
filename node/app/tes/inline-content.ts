/** Inline content is kept among the site's files, and not in a task's record, so that it counts against the quota. */
import { buffer } from 'node:stream/consumers'
import type { TesInput, TesTask } from '../../../protocols/tes.ts'
import type { BlobStore } from '../../files/blob-store.ts'
import type { TesRecord } from '../../store/tes-tasks.ts'
import type { Call } from '../service/access.ts'
import { storeBytes, type UploadComponents } from './uploads.ts'

/** As the specification says, content outranks an address unless it is empty. */
export async function storeContents(
  site: UploadComponents,
  task: TesTask,
  { caller, signal }: Call,
): Promise<Pick<TesRecord, 'task' | 'contents'>> {
  const contents: TesRecord['contents'] = {}
  for (const [at, { content, url }] of (task.inputs ?? []).entries()) {
    signal.throwIfAborted()
    if (content || !url) contents[at] = await storeBytes(site, caller.user, Buffer.from(content ?? ''))
  }
  return { task: { ...task, inputs: task.inputs?.map(({ content: _content, ...input }) => input) }, contents }
}

export async function inputsWithContent(
  blobs: BlobStore,
  { task, contents }: TesRecord,
): Promise<TesInput[] | undefined> {
  const inputs = task.inputs?.map((input) => ({ ...input }))
  for (const [at, input] of inputs?.entries() ?? []) {
    const blob = contents[at]
    if (blob) input.content = blob.sizeBytes > 0 ? String(await buffer(blobs.read(blob.sha256))) : ''
  }
  return inputs
}
