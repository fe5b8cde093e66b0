/** Checkpoints: what a job says of them, and how one is named between workers, hosts and homes. */
import { z } from 'zod'
import { boundedList } from './bounded-collections.ts'
import { TreeEntry } from './files.ts'
import { LIMITS } from './limits.ts'
import { notation, PlainText } from './notation.ts'
import { PEER_LIMITS } from './peer-limits.ts'
import { NotationError, parseDuration } from './units.ts'

const CheckpointPath = PlainText.min(1)
  .max(LIMITS.pathLength)
  .refine(
    (path) => !path.startsWith('/') && !path.split('/').includes('..'),
    'a checkpoint lies inside the task folder: give a relative path without ".."',
  )

/** It stays text, as it was written. */
const durationWithin = (least: number, most: number, fix: string) =>
  notation((text) => {
    const seconds = parseDuration(text)
    if (seconds < least || seconds > most) throw new NotationError(`"${text}" is out of range: ${fix}`)
    return text
  })

const NO_PATHS = 'expected a list of what the program saves, as in [state.pt], or --checkpoint PATH'

export const CheckpointField = z.strictObject(
  {
    paths: z
      .array(CheckpointPath, { error: ({ code }) => (code === 'invalid_type' ? NO_PATHS : undefined) })
      .min(1)
      .max(LIMITS.checkpointPaths)
      .describe('The files and folders that the program saves'),
    every: durationWithin(1, LIMITS.timeSeconds, 'give at least 1s, and at most ten years')
      .optional()
      .describe('How often they are copied home. Omitted: 10m'),
  },
  { error: ({ code }) => (code === 'invalid_type' ? 'expected its paths, as in { paths: [state.pt] }' : undefined) },
)

export const Grace = durationWithin(0, LIMITS.graceSeconds, `give at most ${LIMITS.graceSeconds / 60}m`)

const Milliseconds = z.number().nonnegative().max(PEER_LIMITS.milliseconds)

/** What a host is told. `limitMs` is the task's own time limit, over all of its slices. */
export const CheckpointTerms = z.object({
  paths: boundedList(CheckpointPath, LIMITS.checkpointPaths, 1),
  everyMs: Milliseconds.min(1_000),
  limitMs: Milliseconds.optional(),
})

/** A whole copy of what one attempt had saved. */
export const Checkpoint = z.object({
  /** Of two from one attempt, the later has the higher number. */
  number: z.int().positive(),
  /** How long the attempt had run. */
  ranMs: Milliseconds,
  tree: boundedList(TreeEntry, LIMITS.checkpointEntries, 1),
})
export type Checkpoint = z.infer<typeof Checkpoint>
