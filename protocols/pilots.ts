/** `pilots` of a batch runner in site.yaml, and what a pilot job is told. */
import { z } from 'zod'
import { ProjectName } from './job-fields.ts'
import { DurationSeconds, Scalar, SizeMiB } from './notation.ts'
import { WorkerToken } from './remote-worker.ts'

const LEAST_SECONDS = 300

const PilotPool = z
  .strictObject({
    min: z.int().nonnegative().default(0),
    max: z.int().positive().max(1_000),
    /** Of each pilot. */
    cpus: z.int().positive().default(1),
    /** MiB. Left out, the batch system's default applies, and only tasks that reserve none are taken. */
    memory: SizeMiB.optional(),
    gpus: z.int().nonnegative().default(0),
    time: DurationSeconds.refine((seconds) => seconds >= LEAST_SECONDS, 'a pilot needs at least 5m').prefault('4h'),
    idleTime: DurationSeconds.prefault('2m'),
    project: ProjectName.optional(),
    /** Shell text, run after the runner's own. */
    setup: Scalar.optional(),
    /** Node.js on the compute hosts. Left out, it is at the same path as here. */
    nodejs: Scalar.optional(),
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
