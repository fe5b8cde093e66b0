/** The JSON-RPC methods. The server, the typed client and the OpenRPC document all derive from `METHODS`. */
import { z } from 'zod'
import { InstanceState, Usd } from './cloud.ts'
import { LogName, OutputFile } from './files.ts'
import { JobId, Sha256, SiteName } from './ids.ts'
import { Deadline, JobSpec, Resources } from './job-spec.ts'
import { LIMITS } from './limits.ts'

export const RPC_VERSION = '1.0.0'

const Count = z.int().nonnegative()
const Time = z.iso.datetime()
const Cursor = z.string().max(LIMITS.nameLength).nullish().describe('The nextCursor of the page before')
const NextCursor = z.string().nullable().describe('null on the last page')
const PageSize = z.int().positive().max(LIMITS.tasksPerPage).default(1_000)
const Remarks = z.array(z.string()).describe('What may not turn out as asked, in words')
const ofJob = z.strictObject({ jobId: JobId })

export const State = z.enum(['pending', 'queued', 'running', 'succeeded', 'failed', 'cancelled'])
export type State = z.infer<typeof State>

export const JobStatus = z.object({
  jobId: z.string(),
  name: z.string(),
  state: State,
  reason: z.string().nullable().describe('Why tasks cannot be placed, else why the first failed task failed'),
  taskCount: Count,
  counts: z.record(State, Count),
  sites: z
    .array(
      z.object({
        name: z.string(),
        queued: Count,
        running: Count,
        succeeded: Count,
        failed: Count,
        objective: Count.nullable().describe("How many of a bag's tasks the site should run in all"),
        tasksPerSecond: z.number().nullable().describe('Its measured rate'),
      }),
    )
    .describe('Tasks by the site that holds or ended them'),
  costUsd: z.number().describe('So far. It settles once its instances have terminated'),
  budgetUsd: z.number(),
  deadlineAt: Time.nullable(),
  warning: z.string().nullable().describe('Why the deadline is at risk or the cloud cannot help, and what would'),
  submittedAt: Time,
  expectedEndAt: Time.nullable().describe('For a bag, once some task of its kind has finished'),
  endedAt: Time.nullable(),
})
export type JobStatus = z.infer<typeof JobStatus>

export const TaskStatus = z.object({
  step: z.string().nullable().describe('null in a job without steps'),
  index: Count,
  parameters: z.record(z.string(), z.string()),
  state: State,
  site: z.string().nullable(),
  attempts: Count.describe('How many started'),
  exitCode: z.int().nullable(),
  reason: z.string().nullable(),
  startedAt: Time.nullable(),
  endedAt: Time.nullable(),
})
export type TaskStatus = z.infer<typeof TaskStatus>

export const METHODS = {
  'job.submit': {
    summary: 'Store a job. Upload its inputs first. A repeated idempotencyKey yields the first job again.',
    params: z.strictObject({ spec: JobSpec, idempotencyKey: z.string().min(1).max(LIMITS.nameLength).optional() }),
    result: z.object({
      jobId: z.string(),
      taskCount: Count,
      defaults: z.array(z.string()).describe("The site's defaults that were applied, in words"),
      remarks: Remarks,
    }),
  },
  'job.get': { summary: "A job's state and progress.", params: ofJob, result: JobStatus },
  'job.wait': {
    summary: 'As job.get, once the job has ended or the time is up.',
    params: ofJob.extend({ timeoutSeconds: z.number().nonnegative().max(86_400).default(60) }),
    result: JobStatus,
  },
  'job.list': {
    summary: 'Jobs, newest first.',
    params: z.strictObject({ state: State.optional(), limit: PageSize, cursor: Cursor }),
    result: z.object({ jobs: z.array(JobStatus), nextCursor: NextCursor }),
  },
  'job.tasks': {
    summary: "A job's tasks, by index.",
    params: ofJob.extend({ state: State.optional(), limit: PageSize, cursor: Cursor }),
    result: z.object({ tasks: z.array(TaskStatus), nextCursor: NextCursor }),
  },
  'job.outputs': {
    summary: 'The files of ended tasks, failed ones too. Download each from /blobs/SHA256. The limit counts tasks.',
    params: ofJob.extend({ limit: PageSize, cursor: Cursor }),
    result: z.object({
      tasks: z.array(z.object({ step: z.string().nullable(), index: Count, state: State, files: z.array(OutputFile) })),
      nextCursor: NextCursor,
    }),
  },
  'job.cancel': {
    summary: 'Cancel the tasks that have not ended. An ended job stays as it is.',
    params: ofJob,
    result: JobStatus,
  },
  'job.retry': {
    summary: 'Run the failed tasks again. Other resources, if given, also go to pending tasks. Earlier logs are kept.',
    params: ofJob.extend({ resources: Resources.optional() }),
    result: z.object({ retried: Count }),
  },
  'job.update': {
    summary:
      "Change an unfinished job's deadline or budget. A duration counts from now, and null removes the deadline.",
    params: ofJob.extend({ deadline: Deadline.nullable().optional(), budgetUsd: Usd.optional() }),
    result: JobStatus.extend({ remarks: Remarks }),
  },
  'job.plan': {
    summary: 'When a job would end and what it would cost, for a few choices. Nothing is stored, uploaded or spent.',
    params: z.strictObject({ spec: JobSpec }),
    result: z.object({
      taskCount: Count,
      taskSeconds: z.number(),
      taskTimeFrom: z.enum(['history', 'limit', 'guess']),
      choices: z
        .array(
          z.object({
            instances: z.object({ type: z.string(), count: Count }).nullable().describe('null: the federation alone'),
            finishSeconds: z.number().nullable().describe('null: never'),
            costUsd: z.number(),
            meetsDeadline: z.boolean().nullable(),
            withinBudget: z.boolean(),
          }),
        )
        .describe('Slowest first'),
    }),
  },
  'cloud.status': {
    summary: "This site's instances, with the last hundred that ended, and its money for this month.",
    params: z.strictObject({}),
    result: z.object({
      instances: z.array(
        z.object({
          id: z.string().nullable().describe('null until the provider has answered'),
          type: z.string(),
          state: InstanceState,
          market: z.enum(['on-demand', 'spot']),
          jobId: z.string().nullable().describe('The job that it was launched for'),
          launchedAt: Time,
          endedAt: Time.nullable(),
          costUsd: z.number(),
        }),
      ),
      spentUsd: z.number(),
      committedUsd: z.number().describe('Prepaid leases, beyond what is spent'),
      monthlyBudgetUsd: z.number(),
      paused: z.string().nullable().describe('Why nothing is being launched'),
    }),
  },
  'cloud.stop': {
    summary: 'Terminate every instance, and launch none until cloud.resume. Their tasks are placed again.',
    params: z.strictObject({}),
    result: z.object({ terminating: Count }),
  },
  'cloud.resume': {
    summary: 'Allow launches again, after cloud.stop or after instances that never joined.',
    params: z.strictObject({}),
    result: z.object({}),
  },
  'job.delete': {
    summary: 'Delete an ended job with its outputs and logs.',
    params: ofJob,
    result: z.object({ jobId: z.string() }),
  },
  'job.explain': {
    summary: "A job's history as the scheduler recorded it, and when its queued tasks should start.",
    params: ofJob,
    result: z.object({
      job: JobStatus,
      events: z.array(z.object({ at: Time, type: z.string(), text: z.string() })),
      omittedEvents: Count.describe('A long history keeps its start and its end'),
      expectedStartAt: Time.nullable(),
    }),
  },
  'task.logs': {
    summary: "A page of a task's log, also while it runs. A note in the text stands for what was cut.",
    params: ofJob.extend({
      index: Count.optional().describe('Default: the first task'),
      attempt: z.int().positive().optional().describe('Default: the attempt that gave the result, else the latest'),
      log: LogName.default('stdout'),
      offset: Count.default(0),
      encoding: z.enum(['utf8', 'base64']).default('utf8'),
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
    params: z.strictObject({ sha256s: z.array(Sha256).max(LIMITS.inputFilesPerJob) }),
    result: z.object({ missing: z.array(Sha256) }),
  },
  'peer.list': {
    summary: 'The other sites that this one knows.',
    params: z.strictObject({}),
    result: z.object({
      peers: z.array(
        z.object({ name: z.string(), id: z.string(), connected: z.boolean(), addresses: z.array(z.string()) }),
      ),
    }),
  },
  'site.status': {
    summary: 'This site.',
    params: z.strictObject({}),
    result: z.object({
      name: z.string(),
      version: z.string(),
      id: z.string(),
      storage: z.object({ usedBytes: Count, quotaBytes: Count.nullable(), freeBytes: Count }),
      warnings: z.array(z.string()),
    }),
  },
  'site.invite': {
    summary: 'Make a single-use invite for a new site. Only an admin site can.',
    params: z.strictObject({ name: SiteName }),
    result: z.object({ invite: z.string(), expiresAt: Time }),
  },
  'worker.token': {
    summary: 'Make a single-use token with which a machine joins this site as a worker.',
    params: z.strictObject({}),
    result: z.object({ token: z.string(), expiresAt: Time }),
  },
} as const

export type Method = keyof typeof METHODS
/** What a caller sends. */
export type Params<M extends Method> = z.input<(typeof METHODS)[M]['params']>
/** The same, checked and with defaults. */
export type CheckedParams<M extends Method> = z.output<(typeof METHODS)[M]['params']>
export type Result<M extends Method> = z.output<(typeof METHODS)[M]['result']>
