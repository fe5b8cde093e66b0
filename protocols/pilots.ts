/** `pilots` of a batch runner in site.yaml, and what a pilot job is told. */
import { z } from 'zod'
import { ProjectName } from './job-fields.ts'
import { DurationSeconds, Scalar, SizeMiB } from './notation.ts'
import { WorkerToken } from './remote-worker.ts'

const LEAST_SECONDS = 300

const PilotPool = z
  .strictObject({
    min: z.int().nonnegative().default(0).describe('How many pilots are kept ready with nothing to do'),
    max: z.int().positive().max(1_000).describe('The most pilots at once'),
    cpus: z.int().positive().default(1).describe('The CPUs of each pilot'),
    /** MiB. Left out, the batch system's default applies, and only tasks that reserve none are taken. */
    memory: SizeMiB.optional().describe(
      "Its memory. Omitted: the batch system's default, and tasks that reserve memory are submitted directly",
    ),
    gpus: z.int().nonnegative().default(0).describe('Its GPUs'),
    time: DurationSeconds.refine((seconds) => seconds >= LEAST_SECONDS, 'a pilot needs at least 5m')
      .prefault('4h')
      .describe('Its time limit, at least `5m`'),
    idleTime: DurationSeconds.prefault('2m').describe('How long a pilot above `min` stays without a task'),
    project: ProjectName.optional().describe(
      "Keeps the pool for this site's jobs that name the project. Omitted: open to all, guests too",
    ),
    setup: Scalar.optional().describe(
      "Shell text that runs before the worker, after the runner's `setup`. What it exports reaches tasks",
    ),
    nodejs: Scalar.optional().describe("The path of Node.js on the compute hosts. Omitted: the node's own"),
  })
  .refine(({ min, max }) => min <= max, { path: ['min'], error: 'the minimum is above the maximum' })
export type PilotPoolConfig = z.infer<typeof PilotPool>

/** One pool, or a list of them. */
export const PilotPools = z
  .union([z.array(PilotPool), PilotPool.transform((pool) => [pool])], {
    error: 'expected a pool, as in { max: 4 }, or a list of pools',
  })
  .refine(
    (pools) => new Set(pools.map(({ project }) => project)).size === pools.length,
    'two pools are for the same project, or for none: give each a project of its own',
  )

/** Holds `PilotOrders` as JSON. A variable, as anyone on a compute host can read a command line. */
export const PILOT_VARIABLE = 'PEERBATCH_PILOT'

export const PilotOrders = z.object({
  token: WorkerToken,
  cpus: z.int(),
  memoryMiB: z.int(),
  gpus: z.int(),
  gpuType: z.string().optional(),
  timeSeconds: z.number(),
  /** The site's folder and the like. Compute hosts may share them, and no sandbox must show them. */
  secrets: z.array(z.string()).default([]),
})
export type PilotOrders = z.infer<typeof PilotOrders>
