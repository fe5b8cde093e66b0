/** Parts of a task's folder that it also finds at absolute paths. */
import { z } from 'zod'
import { boundedRecord } from './bounded-collections.ts'
import { LIMITS } from './limits.ts'
import { PlainText } from './notation.ts'
import { isInsidePath } from './tree.ts'

/** People end a folder's path with a slash, or start it with `./`. */
const tidied = (path: string): string => path.replace(/^(\.\/)+(?=.)|(?<=.)\/+$/g, '')

const isAbsolute = (path: string): boolean => path === '/' || (path.startsWith('/') && isInsidePath(path.slice(1)))
const NOT_ABSOLUTE = 'expected an absolute path, without "." or ".." parts'

export const AbsolutePath = PlainText.max(LIMITS.pathLength).overwrite(tidied).refine(isAbsolute, NOT_ABSOLUTE)

export const TaskPath = PlainText.max(LIMITS.pathLength)
  .overwrite(tidied)
  .refine(
    (path) => path === '.' || isInsidePath(path),
    'expected a path inside the task\'s folder, without ".." parts, or "." for all of it',
  )

export const Mounts = z
  .record(AbsolutePath, TaskPath, { error: ({ code }) => (code === 'invalid_key' ? NOT_ABSOLUTE : undefined) })
  .refine(
    (mounts) => Object.keys(mounts).length <= LIMITS.mounts,
    `has too many entries: the limit is ${LIMITS.mounts}`,
  )
export type Mounts = z.infer<typeof Mounts>

/** The two fields as sites and workers pass them on. */
export const TaskMounts = z.object({
  mounts: boundedRecord(AbsolutePath, TaskPath, LIMITS.mounts).optional(),
  cwd: AbsolutePath.optional(),
})
