/** A job's tasks, with their files and logs. */
import { z } from 'zod'
import { parseWebAddress } from '../addresses.ts'
import { Blob, LogName, OutputFile, TreeEntry } from '../files.ts'
import { Sha256 } from '../ids.ts'
import { LIMITS } from '../limits.ts'
import { notation } from '../notation.ts'
import { Outcome } from '../outcome.ts'
import { Count, Cursor, History, type Methods, NextCursor, ofJob, PageSize, State, Time } from './method.ts'

const ofStep = ofJob.extend({ step: z.string().max(LIMITS.nameLength).optional().describe('Only this step') })
const ofTask = ofJob.extend({
  step: ofStep.shape.step.describe('Default: the first step'),
  round: z.int().positive().optional().describe('Default: the latest that has begun'),
  index: Count.optional().describe('Default: the first task'),
})

const TaskName = z.object({
  step: z.string().nullable().describe('null in a job without steps'),
  round: Count.nullable().describe('From 1; null unless the step is repeated'),
  index: Count,
})

export const StepStatus = z.object({
  name: z.string(),
  needs: z.array(z.string()),
  rounds: Count.nullable().describe('null unless it is repeated'),
  round: Count.nullable().describe('The first that has not succeeded, else the last'),
  state: State,
  reason: z.string().nullable(),
  taskCount: Count.describe('Of all its rounds, as are the counts'),
  counts: z.record(State, Count),
})
export type StepStatus = z.infer<typeof StepStatus>

export const TaskStatus = TaskName.extend({
  parameters: z.record(z.string(), z.string()),
  state: State,
  site: z.string().nullable(),
  attempts: Count.describe('How many started'),
  exitCode: z.int().nullable(),
  reason: z.string().nullable(),
  silentSince: Time.nullable().describe('Set if its site is silent: `state` is then the last that was known'),
  cancelUnconfirmed: z.boolean().describe('It is cancelled, but may still be running'),
  startedAt: Time.nullable(),
  endedAt: Time.nullable(),
  runSeconds: z
    .number()
    .nullable()
    .describe(
      'How long the attempt that ended it ran, with the slices that it resumed from, less any time spent frozen',
    ),
  cpuSeconds: z.number().nullable().describe('Their user and system time, of all processes'),
  peakMemoryMiB: z.number().nullable().describe('The most that its processes held at once'),
  folder: z.string().describe('Where `fetch` puts its files'),
  reusedFrom: z.string().nullable().describe('The job in which it ran, if not this one'),
})
export type TaskStatus = z.infer<typeof TaskStatus>

export const CheckpointStatus = z.object({
  savedAt: Time.describe('When it came home'),
  sizeBytes: Count.describe('Of all its files'),
  files: Count.describe('How many it has'),
  site: z.string().describe('Where it was taken'),
  attempt: Count.describe('The attempt that took it'),
})
export type CheckpointStatus = z.infer<typeof CheckpointStatus>

const StoppedFor = z.enum(['slice', 'moved'])

export const TASK_METHODS = {
  'job.steps': {
    summary: "A workflow's steps, each after those that it needs.",
    access: 'user',
    params: ofJob,
    result: z.object({ steps: z.array(StepStatus) }),
  },
  'job.usage': {
    summary: "What a job's tasks have used, beside what each asks for. A workflow has an entry for each step.",
    access: 'user',
    params: ofJob,
    result: z.object({
      usage: z.array(
        z.object({
          step: z.string().nullable(),
          attempts: Count.describe(
            'Those measured, which succeeded, failed by their own doing, or were stopped to resume later',
          ),
          cpuSeconds: z.number().describe('Of them all'),
          runSeconds: z.number().describe('Of them all'),
          longestSeconds: z.number(),
          peakMemoryMiB: z.number().nullable().describe('Of the largest'),
          requested: z.object({ cpus: Count, memoryMiB: z.number().nullable(), timeSeconds: z.number().nullable() }),
        }),
      ),
    }),
  },
  'job.tasks': {
    summary: "A job's tasks, by step and index unless they are sorted.",
    access: 'user',
    params: ofStep.extend({
      state: State.optional().describe('Only those in this state'),
      sort: z
        .strictObject({
          by: z
            .enum(['index', 'parameter', 'state', 'site', 'attempts', 'runSeconds', 'cpuSeconds', 'peakMemoryMiB'])
            .describe('A field of the result'),
          parameter: z.string().max(LIMITS.nameLength).optional().describe('Its name. Numbers are compared as numbers'),
          descending: z.boolean().default(false).describe('Tasks without a value come last either way'),
        })
        .refine(
          ({ by, parameter }) => (by === 'parameter') === (parameter !== undefined),
          'give `parameter` with by: parameter, and only then',
        )
        .optional()
        .describe('Orders all of the tasks, of at most 1,000,000, before a page is cut from them'),
      limit: PageSize,
      cursor: Cursor,
    }),
    result: z.object({ tasks: z.array(TaskStatus), nextCursor: NextCursor }),
  },
  'job.outputs': {
    summary: 'The files of ended tasks, failed ones too. Download each from /blobs/SHA256. The limit counts tasks.',
    access: 'user',
    params: ofStep.extend({
      attempt: z.int().positive().optional().describe('Of each task that has had this attempt. Default: its result'),
      checkpoint: z.boolean().optional().describe('Instead, the latest checkpoint of each task that has one'),
      limit: PageSize,
      cursor: Cursor,
    }),
    result: z.object({
      tasks: z.array(
        TaskName.extend({
          state: State,
          folder: z.string().describe('Where `fetch` puts its files'),
          files: z.array(OutputFile),
          foldersAndLinks: z.array(TreeEntry).optional().describe('They have no content to download'),
          savedAt: Time.nullable().optional().describe('When this checkpoint came home'),
        }),
      ),
      nextCursor: NextCursor,
    }),
  },
  'job.markFetched': {
    summary:
      'Tells the node that you have the files that `job.outputs` lists for an ended job, so retention may delete them.',
    access: 'user',
    params: ofJob.extend({ endedAt: Time.describe("The job's, from before you listed its files") }),
    result: z.object({}),
  },
  'job.checkpoints': {
    summary: "The latest checkpoints of a job's queued and running tasks, and of those that wait between two slices.",
    access: 'user',
    params: ofJob,
    result: z.object({
      tasks: z
        .array(
          TaskName.extend({
            attempts: Count.describe('How many have started. Each slice is one'),
            checkpoint: CheckpointStatus.nullable().describe('null until the first has come home'),
          }),
        )
        .describe('At most 100 tasks that have started and take checkpoints'),
    }),
  },
  'job.timeline': {
    summary: "When and where a job's tasks ran, and their moves between sites. Of a large job, an even sample.",
    access: 'user',
    params: ofJob,
    result: z.object({
      runs: z.array(
        TaskName.extend({
          site: z.string().describe("On the home's instances, its name and then (rented)"),
          state: State.extract(['running', 'succeeded', 'failed', 'cancelled']).describe("The attempt's"),
          startedAt: Time,
          endedAt: Time.nullable(),
          stopped: z
            .enum([...StoppedFor.options, 'lost'])
            .optional()
            .describe('Set if it failed only in that its slice ended, its site moved it, or its site fell silent'),
        }),
      ),
      oneTaskIn: Count.describe('1 if no task is left out'),
      moves: z.array(z.object({ at: Time, from: z.string(), to: z.string(), tasks: Count })),
    }),
  },
  'task.explain': {
    summary: "One task, what came of its attempts, and its part of the job's history.",
    access: 'user',
    params: ofTask,
    result: z.object({
      task: TaskStatus,
      results: z.array(
        z.object({
          attempt: Count,
          site: z.string(),
          result: Outcome.shape.result.describe("`failed` is the task's own doing, and `fault` the site's"),
          reason: z.string().nullable(),
          startedAt: Time.nullable(),
          ranSeconds: z.number().nullable(),
          stopped: StoppedFor.nullable().describe(
            'Set if the fault is only that its slice ended, or its site moved it',
          ),
          logBytes: z.record(LogName, Count).describe('The size of each of its logs'),
        }),
      ),
      checkpoint: CheckpointStatus.nullable().describe('What its next attempt would resume from'),
      moves: Count.describe('How often a site gave it back unstarted'),
      expectedStartAt: Time.nullable(),
      events: History,
    }),
  },
  'task.logs': {
    summary: "A page of a task's log, also while it runs. A note in the text stands for what was cut.",
    access: 'user',
    params: ofTask.extend({
      attempt: z.int().positive().optional().describe('Default: the attempt that gave the result, else the latest'),
      log: LogName.default('stdout').describe('Which log'),
      offset: Count.default(0).describe('The `nextOffset` of the page before'),
      encoding: z.enum(['utf8', 'base64']).default('utf8').describe('How `text` is encoded'),
    }),
    result: z.object({
      text: z.string(),
      attempt: Count.describe('0 while none has started. When it changes, read from offset 0 again'),
      nextOffset: Count,
      more: z.boolean().describe('Whether to ask again at once'),
      ended: z.boolean().describe('Whether the attempt asked for, or else the task, has ended'),
      notice: z.string().nullable().describe('Why the log cannot be read just now'),
    }),
  },
  'blob.missing': {
    summary: 'Which of these files must be uploaded before a job can use them.',
    access: 'user',
    params: z.strictObject({ sha256s: z.array(Sha256).max(LIMITS.inputFilesPerJob).describe('Their hashes') }),
    result: z.object({ missing: z.array(Sha256) }),
  },
  'blob.fetch': {
    summary: 'Have the node download a file, as though you had uploaded it. The answer comes once it is stored.',
    access: 'user',
    params: z.strictObject({
      url: notation(parseWebAddress).describe('An https:// address. Presign an S3 object, as a node has no AWS keys'),
      sizeBytes: Count.optional().describe('A file of another size is refused'),
      etag: z.string().max(LIMITS.nameLength).optional().describe('A file with another ETag is refused'),
    }),
    result: Blob,
  },
} as const satisfies Methods
