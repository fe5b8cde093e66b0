/** Files and logs as they are named between users, sites and workers, and the stream on which their bytes travel. */
import { z } from 'zod'
import { JobId, Sha256 } from './ids.ts'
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
  .refine((path) => isInsidePath(path.replace(/\/$/, '')), INSIDE)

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

export const FILES_PROTOCOL = '/peerbatch/files/1'

/** Each request names a job, as a hash alone grants nothing. */
export const FileRequest = z.discriminatedUnion('type', [
  z.object({ type: z.literal('blob'), job: JobId, sha256: Sha256, offset: z.int().nonnegative() }),
  z.object({
    type: z.literal('log'),
    job: JobId,
    placement: z.int().positive(),
    task: z.int().nonnegative(),
    log: LogName,
    offset: z.int().nonnegative(),
  }),
])
export type FileRequest = z.infer<typeof FileRequest>
