/** Submitting, following and changing jobs. */

import { z } from 'zod'
import { Usd } from '../cloud.ts'
import { Goal, SiteCapChanges } from '../goals.ts'
import { JobId } from '../ids.ts'
import { Deadline, Placement, Resources } from '../job-fields.ts'
import { LIMITS } from '../limits.ts'
import { SecretValues } from '../secrets.ts'
import { SubmittedSpec } from '../submitted-spec.ts'
import { Count, Cursor, History, type Methods, NextCursor, ofJob, PageSize, Remarks, State, Time } from './method.ts'

export const JobStatus = z.object({
  jobId: z.string(),
  name: z.string(),
  user: z.string(),
  state: State,
  reason: z.string().nullable().describe('Why tasks cannot be placed, else why the first failed task failed'),
  taskCount: Count,
  stepCount: Count.describe('0 for a job without steps. Each round of a repeated step counts'),
  counts: z.record(State, Count),
  sites: z
    .array(
      z.object({
        name: z.string().describe("For the home's instances, its name and then (rented)"),
        queued: Count,
        running: Count,
        succeeded: Count,
        failed: Count,
        objective: Count.nullable().describe("How many of a bag's tasks the site should run in all"),
        tasksPerSecond: z
          .number()
          .nullable()
          .describe("Its successes over the time since the job's first task started"),
      }),
    )
    .describe('Tasks by the site that holds or ended them'),
  costUsd: z.number().describe('So far. It settles once its instances have terminated'),
  budgetUsd: z.number(),
  siteCaps: z.array(
    z.object({
      site: z.string(),
      capSeconds: z.number().describe('Of CPU time'),
      usedSeconds: z.number().describe('By the attempts that have ended there'),
    }),
  ),
  deadlineAt: Time.nullable(),
  warning: z
    .string()
    .nullable()
    .describe(
      'What `unconfirmed` holds, in words; why the deadline is at risk or the cloud cannot help, and what would',
    ),
  unconfirmed: z
    .array(
      z.object({
        site: z.string(),
        silentSince: Time.nullable(),
        tasks: Count.describe('Last known to be queued or running there, and counted as such'),
        cancels: Count.describe('Counted as cancelled, but the site has not confirmed that they have stopped'),
      }),
    )
    .describe('The sites at which tasks may not be as `counts` has them'),
  submittedAt: Time,
  expectedEndAt: Time.nullable().describe('For a bag, once some task of its kind has finished'),
  endedAt: Time.nullable(),
})
export type JobStatus = z.infer<typeof JobStatus>

export const JOB_METHODS = {
  'job.submit': {
    summary: 'Store a job. Upload its inputs first, or give https:// addresses.',
    access: 'user',
    params: z.strictObject({
      spec: SubmittedSpec.describe('A job spec'),
      idempotencyKey: z
        .string()
        .min(1)
        .max(LIMITS.nameLength)
        .optional()
        .describe('A call that repeats it yields the first job again, so it is safe to resend'),
      secrets: SecretValues.optional().describe('The value of each secret that the spec names'),
      reuse: JobId.optional().describe(
        'A job of yours. Tasks that succeeded there with the same work are not run again',
      ),
    }),
    result: z.object({
      jobId: z.string(),
      taskCount: Count,
      defaults: z.array(z.string()).describe("The site's defaults that were applied, in words"),
      remarks: Remarks,
    }),
  },
  'job.get': { summary: "A job's state and progress.", access: 'user', params: ofJob, result: JobStatus },
  'job.wait': {
    summary: 'As job.get, once the job has ended or the time is up.',
    access: 'user',
    params: ofJob.extend({
      timeoutSeconds: z.number().nonnegative().max(86_400).default(60).describe('How long to wait'),
    }),
    result: JobStatus,
  },
  'job.list': {
    summary: "The caller's jobs, newest first. The owner gets every user's.",
    access: 'user',
    params: z.strictObject({
      state: State.optional().describe('Only those in this state'),
      limit: PageSize,
      cursor: Cursor,
    }),
    result: z.object({ jobs: z.array(JobStatus), nextCursor: NextCursor }),
  },
  'job.cancel': {
    summary: 'Cancel the tasks that have not ended. An ended job stays as it is.',
    access: 'user',
    params: ofJob,
    result: JobStatus,
  },
  'job.retry': {
    summary:
      'Run the failed tasks again, then what they stopped. Other resources and sites also go to pending tasks. Logs are kept.',
    access: 'user',
    params: ofJob.extend({
      resources: Resources.optional().describe('New amounts, as in a job spec'),
      secrets: SecretValues.optional().describe('An ended job needs all of its secrets again'),
      placement: Placement.omit({ cloud: true })
        .optional()
        .describe("`sites` replaces the job's, and `excludeSites` adds to its"),
    }),
    result: z.object({ retried: Count, remarks: Remarks.optional() }),
  },
  'job.update': {
    summary: "Change an unfinished job's terms. What is omitted stays as it is.",
    access: 'user',
    params: ofJob.extend({
      deadline: Deadline.nullable()
        .optional()
        .describe('A duration from now, or a time with its zone. Null removes it'),
      budgetUsd: Usd.optional().describe(
        'The new total. One below what is spent and prepaid only stops further spending',
      ),
      goal: Goal.optional().describe('As in a job spec'),
      siteCaps: SiteCapChanges.optional().describe("Null lifts a site's cap, and sites that are not named keep theirs"),
    }),
    result: JobStatus.extend({ remarks: Remarks }),
  },
  'job.plan': {
    summary: 'When a job would end and what it would cost, for a few choices. Nothing is stored, uploaded or spent.',
    access: 'user',
    params: z.strictObject({ spec: SubmittedSpec.describe('A job spec') }),
    result: z.object({
      taskCount: Count,
      taskSeconds: z.number().describe('For a workflow, the mean'),
      criticalPath: z.array(z.string()).optional().describe("A workflow's longest chain of steps"),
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
  'job.delete': {
    summary: 'Delete an ended job with its inputs, outputs and logs, here and at its hosts.',
    access: 'user',
    params: ofJob,
    result: z.object({
      jobId: z.string(),
      unconfirmed: z
        .array(z.string())
        .describe('The hosts that have yet to say that they deleted it. They are told again'),
    }),
  },
  'job.explain': {
    summary: "A job's history as the scheduler recorded it, and when its queued tasks should start.",
    access: 'user',
    params: ofJob,
    result: z.object({
      job: JobStatus,
      events: History,
      omittedEvents: Count.describe('A long history keeps its start and its end'),
      expectedStartAt: Time.nullable(),
    }),
  },
} as const satisfies Methods
