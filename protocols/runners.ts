/** `runners` in site.yaml. */
import { z } from 'zod'
import { DurationSeconds, Scalar, SizeMiB } from './notation.ts'
import { PilotPools } from './pilots.ts'

/** What is left out is measured on the machine. */
const LocalRunner = z.strictObject({
  kind: z.literal('local'),
  cpus: z.int().nonnegative().optional().describe('CPUs for tasks. Omitted: measured, as are the next three'),
  /** MiB */
  memory: SizeMiB.optional().describe('Memory for tasks'),
  gpus: z
    .union([z.int().nonnegative(), z.array(Scalar)])
    .optional()
    .describe('A count, or a list of devices as `CUDA_VISIBLE_DEVICES` names them'),
  gpuType: Scalar.optional().describe("What a job's `gpuType` must equal"),
})
export type LocalRunnerConfig = z.infer<typeof LocalRunner>

/** A name in a batch system, such as a partition's. */
export const BatchName = Scalar.pipe(
  z.string().regex(/^\w[\w.+@-]*$/, 'expected one name, of letters, digits and the signs _ . + @ -'),
)

export const Words = z.array(Scalar, { error: 'expected a list of words, as in [sudo, -n, -u, guest]' })

const BatchRunner = z.strictObject({
  name: Scalar.pipe(
    z
      .string()
      .regex(/^[a-z0-9][a-z0-9-]{0,31}$/, 'a name is up to 32 small letters, digits and dashes')
      .refine((name) => name !== 'local', '"local" names the local runner: choose another name'),
  )
    .optional()
    .describe(
      'Tells runners of one kind apart. Omitted: the kind. Keep it while the runner has jobs, or the node does not start',
    ),
  account: BatchName.optional().describe('A Slurm account, a Grid Engine project or an HTCondor accounting group'),
  options: Words.default([]).describe('More arguments for `sbatch`, `qsub` or `condor_submit`'),
  submitPrefix: Words.default([]).describe(
    "Words that go before each of the batch system's commands, as in `[sudo, -n, -u, batch]`",
  ),
  setup: Scalar.optional().describe(
    'Text for `/bin/sh`, run before each task. It must exit with 0, and what it exports reaches the task',
  ),
  folder: Scalar.pipe(z.string().startsWith('/', 'expected a path that starts with /'))
    .optional()
    .describe("Where jobs work, at the same path on every host. Omitted: inside the site's folder"),
  maxQueued: z
    .int()
    .positive()
    .max(10_000)
    .default(100)
    .describe('The most jobs that wait in the batch system. Further tasks wait in the node'),
  pilots: PilotPools.default([]).describe('A pool of batch jobs that each run many tasks, or a list of pools'),
  pollEvery: DurationSeconds.optional().describe(
    'The pause between listings of the queue, and so how late starts and ends are noticed. Omitted: 2 to 10 s',
  ),
})

const BATCH_RUNNERS = [
  BatchRunner.extend({ kind: z.literal('slurm'), partition: BatchName.optional().describe('A Slurm partition') }),
  BatchRunner.extend({
    kind: z.literal('gridengine'),
    partition: BatchName.optional().describe('A Grid Engine queue'),
    parallelEnvironment: BatchName.optional().describe(
      'For tasks of several CPUs. Omitted: the first with `$pe_slots` that `qsub -w v` accepts',
    ),
    memoryResource: BatchName.default('h_vmem').describe(
      'The resource by which memory is requested, per slot. `h_vmem` bounds address space',
    ),
    gpuResource: BatchName.default('gpu').describe(
      'The resource by which GPUs are requested. Define it per job, not per slot',
    ),
    gpus: z.int().nonnegative().optional().describe('The GPUs of each host'),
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
