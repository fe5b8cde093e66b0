/**
 * A job's outputs as one tar archive, which unpacks to what `fetch` would write. It is made as it is read, so neither
 * its content nor the list of its files is ever in memory.
 *
 * Reading it does not mark the job as fetched. The node cannot tell whether a browser kept the file, and retention
 * would then delete the only copy.
 */
import { once } from 'node:events'
import { PassThrough, Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { type Headers, pack } from 'tar-stream'
import type { TreeEntry } from '../../../../protocols/files.ts'
import { isFile, isFolder, isLink, outputTreeOf, treeProblems } from '../../../../protocols/tree.ts'
import { ActionError } from '../../../base/errors.ts'
import type { Call } from '../access.ts'
import { type OfJob, type QueryComponents, summaryOf } from '../lookup.ts'
import { type FileComponents, fetchedPath, outputsOfTasks } from './output-files.ts'

type Components = QueryComponents & FileComponents

/** A failure on the way ends the stream with an error, so that a part is never taken for the whole. */
export function outputArchive(site: Components, job: OfJob, { signal }: Call): Readable {
  summaryOf(site, job.jobId)
  const [archive, output] = [pack(), new PassThrough()]
  // The packer holds back a file's content for a slow reader, but not the headers of any number of empty files.
  const readerIsReady = (): unknown => output.writableNeedDrain && once(output, 'drain', { signal })
  const write = async (): Promise<void> => {
    for await (const entry of entriesOf(site, job, signal)) {
      await readerIsReady()
      const content = isFile(entry) && entry.sizeBytes > 0 ? site.storage.blobs.read(entry.sha256) : Readable.from([])
      await pipeline(content, archive.entry(headerOf(entry)), { signal })
    }
    archive.finalize()
  }
  Promise.all([write(), pipeline(archive, output)]).catch((error) => output.destroy(error))
  return output
}

async function* entriesOf(site: Components, job: OfJob, signal: AbortSignal): AsyncGenerator<TreeEntry> {
  for await (const task of outputsOfTasks(site, job, signal)) {
    const tree = outputTreeOf(task)
    const [problem] = treeProblems(tree)
    if (problem) throw new ActionError(`the outputs cannot be packed, as ${problem.message}`)
    // In this order a folder is followed by its content, which tar needs in order to give it its mode and date.
    for (const entry of tree.sort((a, b) => Number(a.path > b.path) - Number(a.path < b.path))) {
      yield { ...entry, path: fetchedPath(task, entry.path) }
    }
  }
}

function headerOf(entry: TreeEntry): Headers {
  const {
    sizeBytes,
    executable,
    mode = executable || !isFile(entry) ? 0o755 : 0o644,
    modifiedMs = Date.now(),
    link,
  } = entry
  const header = { name: entry.path, mode, mtime: new Date(Math.max(0, modifiedMs)) }
  if (isLink(entry)) return { ...header, type: 'symlink', linkname: link }
  return isFolder(entry) ? { ...header, type: 'directory' } : { ...header, size: sizeBytes }
}
