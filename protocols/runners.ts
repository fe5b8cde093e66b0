/** `runners` in site.yaml. */
import { z } from 'zod'
import { DurationSeconds, Scalar, SizeMiB } from './notation.ts'
import { PilotPools } from './pilots.ts'

/** What is left out is measured on the machine. */
const LocalRunner = z.strictObject({
  kind: z.literal('local'),
  cpus: z.int().nonnegative().optional(),
  /** MiB */
  memory: SizeMiB.optional(),
  /** A count, or the devices as CUDA_VISIBLE_DEVICES names them. */
  gpus: z.union([z.int().nonnegative(), z.array(Scalar)]).optional(),
  gpuType: Scalar.optional(),
})
export type LocalRunnerConfig = z.infer<typeof LocalRunner>

/** A name in a batch system, such as a partition's. */
export const BatchName = Scalar.pipe(
  z.string().regex(/^\w[\w.+@-]*$/, 'expected one name, of letters, digits and the signs _ . + @ -'),
)

export const Words = z.array(Scalar, { error: 'expected a list of words, as in [sudo, -n, -u, guest]' })

const BatchRunner = z.strictObject({
  /** Tells runners of one kind apart. Left out, it is the kind. */
  name: Scalar.pipe(
    z
      .string()
      .regex(/^[a-z0-9][a-z0-9-]{0,31}$/, 'a name is up to 32 small letters, digits and dashes')
      .refine((name) => name !== 'local', '"local" names the local runner: choose another name'),
  ).optional(),
  account: BatchName.optional(),
  options: Words.default([]),
  submitPrefix: Words.default([]),
  /** Shell text. */
  setup: Scalar.optional(),
  folder: Scalar.pipe(z.string().startsWith('/', 'expected a path that starts with /')).optional(),
  maxQueued: z.int().positive().max(10_000).default(100),
  pilots: PilotPools.default([]),
  /** Left out, it follows how much is happening. */
  pollEvery: DurationSeconds.optional(),
})

const BATCH_RUNNERS = [
  BatchRunner.extend({ kind: z.literal('slurm'), partition: BatchName.optional() }),
  BatchRunner.extend({
    kind: z.literal('gridengine'),
    partition: BatchName.optional(),
    parallelEnvironment: BatchName.optional(),
    memoryResource: BatchName.default('h_vmem'),
    gpuResource: BatchName.default('gpu'),
    /** In each host. */
    gpus: z.int().nonnegative().optional(),
  }),
  BatchRunner.extend({ kind: z.literal('htcondor') }),
] as const
export type BatchRunnerConfig = z.infer<(typeof BATCH_RUNNERS)[number]>

export const Runner = z.discriminatedUnion('kind', [LocalRunner, ...BATCH_RUNNERS], {
  error: 'expected a runner whose kind is local, slurm, gridengine or htcondor',
})
export type RunnerConfig = z.infer<typeof Runner>

export const runnerName = (runner: RunnerConfig): string => ('name' in runner && runner.name) || runner.kind

export const Runners = z.array(Runner).superRefine((runners, context) => {
  for (const [at, runner] of runners.entries()) {
    const name = runnerName(runner)
    if (runners.findIndex((other) => runnerName(other) === name) === at) continue
    const message =
      runner.kind === 'local' ? 'a site has at most one local runner' : `two runners are named ${name}: give one a name`
    context.addIssue({ code: 'custom', path: [at], message })
  }
})
