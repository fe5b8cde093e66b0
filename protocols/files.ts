/** Files and logs as they are named between users, sites and workers, and the stream on which their bytes travel. */
import { z } from 'zod'
import { boundedList } from './bounded-collections.ts'
import { JobOrStageId, Sha256 } from './ids.ts'
import { LIMITS } from './limits.ts'
import { isInsidePath, MODE_BITS } from './tree.ts'

const INSIDE = 'expected a relative path inside the task folder, without "." or ".." parts'

/** As far as a JavaScript date reaches. */
const MOST_MS = 8.64e15

export const Blob = z.object({ sha256: Sha256, sizeBytes: z.int().nonnegative() })
export type Blob = z.infer<typeof Blob>

/** A file, a folder or a link. What makes a list of them a sound tree is in tree.ts. */
export const TreeEntry = Blob.extend({
  path: z
    .string()
    .max(LIMITS.pathLength)
    .refine((path) => isInsidePath(path.replace(/\/$/, '')), { error: INSIDE, abort: true })
    .describe("A folder's ends in a slash"),
  executable: z.boolean().optional().describe('Without a mode, a file has 0755 if this is true, and else 0644'),
  mode: z.int().min(0).max(MODE_BITS).optional(),
  modifiedMs: z.number().min(-MOST_MS).max(MOST_MS).optional().describe('Since 1970, to the microsecond'),
  link: z
    .string()
    .min(1)
    .max(LIMITS.pathLength)
    .refine((link) => !link.includes('\0'), 'expected no NUL character')
    .optional()
    .describe('Makes it a symbolic link to this relative path'),
})
export type TreeEntry = z.infer<typeof TreeEntry>

export const InputEntry = TreeEntry.extend({
  shared: z.boolean().optional().describe('Read-only, and one copy at a site serves all of its tasks'),
})
export type InputEntry = z.infer<typeof InputEntry>

export const OutputFile = TreeEntry.omit({ link: true }).extend({
  path: z.string().max(LIMITS.pathLength).refine(isInsidePath, INSIDE),
})
export type OutputFile = z.infer<typeof OutputFile>

export const LogName = z.enum(['stdout', 'stderr'])
export type LogName = z.infer<typeof LogName>

/** What is kept of an ended attempt's log. `content` is all of it, unless `cut` says what was left out. */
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

/** How far a large fetch will have come with the chunk that it asks for. It is only shown to people. */
export const FetchProgress = z.object({
  /** Tells the fetch from the asker's others. */
  id: z.int().nonnegative(),
  doneBytes: z.int().nonnegative(),
  totalBytes: z.int().nonnegative(),
})
export type FetchProgress = z.infer<typeof FetchProgress>

/** Each request names a job, as a hash alone grants nothing. */
export const FileRequest = z.discriminatedUnion('type', [
  OfBlob.extend({
    type: z.literal('blob'),
    offset: z.int().nonnegative(),
    bytes: z.int().positive().max(CHUNK_BYTES),
    /** The source may compress the chunk. */
    compress: z.boolean().optional(),
    progress: FetchProgress.optional(),
  }),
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
export type BlobRequest = Extract<FileRequest, { type: 'blob' }>
export type LogRequest = Extract<FileRequest, { type: 'log' }>

export const FileReply = z.discriminatedUnion('type', [
  /** The bytes asked for follow; fewer where the file ends. With `brotli` they are compressed, which took that long. */
  z.object({ type: z.literal('chunk'), brotli: z.object({ tookMs: z.number().nonnegative() }).optional() }),
  z.object({ type: z.literal('log'), page: LogPage }),
  /** Refused, missing or not understood: the asker is not told which. */
  z.object({ type: z.literal('unavailable') }),
  /** The source had a fault of its own. Ask again later. */
  z.object({ type: z.literal('failed') }),
])
export type FileReply = z.infer<typeof FileReply>

/** The most files in one enclosure, and the size of the largest. */
export const ENCLOSED = { files: 64, bytes: 64 * 1024 } as const

/** Among the peer messages: the contents of small files that the messages after it name. */
export const Enclosure = z.object({
  type: z.literal('enclosure'),
  files: boundedList(z.base64().max(4 * Math.ceil(ENCLOSED.bytes / 3)), ENCLOSED.files),
})
export type Enclosure = z.infer<typeof Enclosure>

/** Among the peer messages: how fast the files that the sender fetches reach it. */
export const Speed = z.object({ type: z.literal('speed'), bytesPerSecond: z.int().positive() })
export type Speed = z.infer<typeof Speed>
