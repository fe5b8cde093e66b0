/** A batch job's checkpoints. The node copies them from the shared folder, and asks the wrapper what only that can see. */
import { randomUUID } from 'node:crypto'
import { open, readdir, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { Checkpointer, type WarnedEnd, type Warning } from '../../execution/checkpoints/checkpointer.ts'
import type { Version } from '../../execution/checkpoints/survey.ts'
import { SANDBOX_WORKSPACE } from '../../execution/isolation/bubblewrap.ts'
import { checkpointsFolder } from '../../execution/task-files/result-files.ts'
import { ranMs, readMarkers } from './job-ending.ts'
import { type JobFolder, MARKER_FILES } from './job-folder.ts'
import type { Journal } from './preparation.ts'
import { readEnd } from './shared-files.ts'

/** A shared disk may take a minute to show the wrapper a new file. */
const ANSWER_MS = 90_000
const POLL_MS = { first: 10, last: 1_000 }
/** The wrapper answers at once for as long as the question's file is there. */
const ASKING_MS = 2_000

/** Undefined for a task that takes none. `signal` aborts once the job is over. */
export function checkpointerFor(
  folder: JobFolder,
  { checkpoint, uid, disk, staged }: Journal,
  signal: AbortSignal,
  onTaken: (checkpoint: Checkpoint) => void,
): Checkpointer | undefined {
  if (!checkpoint) return undefined
  const ask = join(folder.shared, MARKER_FILES.ask)
  let asking: NodeJS.Timeout | undefined
  const openFiles = async (): Promise<Set<number>> => {
    clearTimeout(asking)
    try {
      const word = randomUUID()
      await writeMarker(ask, word)
      return await awaitAnswer(folder, word, signal)
    } finally {
      asking = setTimeout(() => rm(ask, { force: true }).catch(() => {}), ASKING_MS).unref()
    }
  }
  const source = {
    ...checkpoint,
    from: folder.work,
    seenAs: `${SANDBOX_WORKSPACE}/task`,
    staged: new Map(staged),
    maxBytes: disk && disk.bytes + disk.inputBytes,
    isTasks: (stats: { uid: number; nlink: number }) => uid === undefined || stats.uid === uid || stats.nlink === 1,
  }
  // An answer itself says that the task was still running.
  const task = { openFiles, warning: () => readWarning(folder), isRunning: () => true, ranMs: () => ranMs(folder) }
  return new Checkpointer(source, checkpointsFolder(folder), task, onTaken)
}

/** Has the wrapper warn its task, and then end it. */
export function askToStop({ shared }: JobFolder): Promise<void> {
  return writeMarker(join(shared, MARKER_FILES.stop), '')
}

/** Undefined unless it was the wrapper alone that stopped the task, and it saw that through. */
export async function readWarnedEnd(folder: JobFolder): Promise<WarnedEnd | undefined> {
  const { status, terminated } = await readMarkers(folder)
  if (status === undefined || terminated) return undefined
  return { wasKilled: (await readdir(folder.shared)).includes(MARKER_FILES.killed), exitCode: status }
}

/** The job's account can add files to the folder, so nothing that is there already is written to. */
async function writeMarker(path: string, text: string): Promise<void> {
  await rm(path, { force: true })
  const file = await open(path, 'wx')
  try {
    await file.chmod(0o644)
    await file.writeFile(text)
  } finally {
    await file.close()
  }
}

async function awaitAnswer(folder: JobFolder, word: string, signal: AbortSignal): Promise<Set<number>> {
  const beganMs = performance.now()
  for (let waitedMs = 0; waitedMs < ANSWER_MS; waitedMs = performance.now() - beganMs) {
    await delay(Math.min(POLL_MS.last, Math.max(POLL_MS.first, waitedMs / 10)), undefined, { signal })
    const text = await readEnd(join(folder.shared, MARKER_FILES.writing), LIMITS.frameBytes)
    if (text.endsWith(`end ${word}\n`)) return openIn(text)
  }
  throw new Error('its batch job did not say which files were open')
}

/** Rejects while the wrapper is still writing it, as the task may be signalled at any moment. */
async function readWarning({ shared }: JobFolder): Promise<Warning | undefined> {
  if (!(await readdir(shared)).includes(MARKER_FILES.warning)) return undefined
  const text = await readEnd(join(shared, MARKER_FILES.warning), LIMITS.frameBytes)
  const [, atMs] = /end (\d+)\n$/.exec(text) ?? []
  if (!atMs) throw new Error('it was being stopped')
  const files = Array.from(text.matchAll(/^file (\d+) (\d+) (\S+)$/gm), ([, ino, size, seconds]): [number, Version] => {
    return [Number(ino), { ino: Number(ino), size: Number(size), mtimeMs: 1000 * Number(seconds) }]
  })
  return { atMs: Number(atMs), open: openIn(text), files: new Map(files) }
}

function openIn(text: string): Set<number> {
  return new Set(Array.from(text.matchAll(/^open (\d+)$/gm), ([, inode]) => Number(inode)))
}
