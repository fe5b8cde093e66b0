/** Files and logs as they are named between users, sites and workers, and the stream on which their bytes travel. */
import { z } from 'zod'
import { JobOrStageId, Sha256 } from './ids.ts'
import { LIMITS } from './limits.ts'

/** Whether `path` names something inside a folder, and can never lead out of it. */
export function isInsidePath(path: string): boolean {
  return !path.includes('\0') && path.split('/').every((part) => part !== '' && part !== '.' && part !== '..')
}

const INSIDE = 'expected a relative path inside the task folder, without "." or ".." parts'

/** An input's path. One that ends in a slash stands for an empty folder. */
export const InputPath = z
  .string()
  .max(LIMITS.pathLength)
  .refine((path) => isInsidePath(path.replace(/\/$/, '')), { error: INSIDE, abort: true })

export const Blob = z.object({ sha256: Sha256, sizeBytes: z.int().nonnegative() })
export type Blob = z.infer<typeof Blob>

export const InputFile = Blob.extend({ path: InputPath, executable: z.boolean().optional() })
export type InputFile = z.infer<typeof InputFile>

export const OutputFile = InputFile.extend({ path: z.string().max(LIMITS.pathLength).refine(isInsidePath, INSIDE) })
export type OutputFile = z.infer<typeof OutputFile>

export const LogName = z.enum(['stdout', 'stderr'])
export type LogName = z.infer<typeof LogName>

/** What is kept of an ended attempt's log. `content` is its start joined to its end; `cut` is what lay between. */
export const Log = z.object({
  content: z.union([z.object({ base64: z.base64().max(2 * LIMITS.inlineLogBytes) }), Blob]),
  cut: z.object({ offset: z.int().nonnegative(), bytes: z.int().positive() }).optional(),
})
export type Log = z.infer<typeof Log>

/**
 * A piece of a log. Offsets count all that the task wrote, so `offset` is past the one asked for
 * when the bytes between were cut.
 */
export const LogPage = z.object({
  offset: z.int().nonnegative(),
  base64: z.base64().max(2 * LIMITS.logPageBytes),
})
export type LogPage = z.infer<typeof LogPage>

/**
 * Requests go one way and replies the other, one for each and in order. A frame is a varint length, a line of JSON,
 * and in a `chunk` reply the bytes. The asker controls the flow, by how many requests it leaves unanswered.
 */
export const FILES_PROTOCOL = '/peerbatch/files/1'

/** The most that one request may ask for. */
export const CHUNK_BYTES = 1024 * 1024

const OfBlob = z.object({ job: JobOrStageId, sha256: Sha256 })

/** Each request names a job, as a hash alone grants nothing. */
export const FileRequest = z.discriminatedUnion('type', [
  OfBlob.extend({ type: z.literal('blob'), offset: z.int().nonnegative(), bytes: z.int().positive().max(CHUNK_BYTES) }),
  /** What arrived did not match its hash, so the source should check its copy. */
  OfBlob.extend({ type: z.literal('damaged') }),
  z.object({
    type: z.literal('log'),
    job: JobOrStageId,
    placement: z.int().positive(),
    task: z.int().nonnegative(),
    log: LogName,
    offset: z.int().nonnegative(),
  }),
])
export type FileRequest = z.infer<typeof FileRequest>
export type LogRequest = Extract<FileRequest, { type: 'log' }>

export const FileReply = z.discriminatedUnion('type', [
  /** The bytes asked for follow; fewer where the file ends. */
  z.object({ type: z.literal('chunk') }),
  z.object({ type: z.literal('log'), page: LogPage }),
  /** Refused, missing or not understood: the asker is not told which. */
  z.object({ type: z.literal('unavailable') }),
  /** The source had a fault of its own. Ask again later. */
  z.object({ type: z.literal('failed') }),
])
export type FileReply = z.infer<typeof FileReply>
