/** The site's instances and money. */
import { z } from 'zod'
import { InstanceState, Usd } from '../cloud.ts'
import { Count, type Methods, Time } from './method.ts'

export const CLOUD_METHODS = {
  'cloud.status': {
    summary: "This site's instances, with the last hundred that ended, and its money for this month.",
    access: 'user',
    params: z.strictObject({}),
    result: z.object({
      instances: z.array(
        z.object({
          id: z.string().nullable().describe('null until the provider has answered'),
          type: z.string(),
          state: InstanceState,
          market: z.enum(['on-demand', 'spot']),
          jobId: z.string().nullable().describe('The job that it was rented for; null while it is kept ready'),
          launchedAt: Time,
          endedAt: Time.nullable(),
          costUsd: z.number(),
          failure: z.string().nullable().describe('Why it never came to work'),
        }),
      ),
      refused: z
        .array(
          z.object({
            type: z.string().describe('The type of instance'),
            market: z.enum(['on-demand', 'spot']).describe('How it was to be bought'),
            jobId: z.string().nullable().describe('The job that it was for; null if it was to be kept ready'),
            at: Time.describe('When it was asked for'),
            reason: z.string().describe("The provider's"),
          }),
        )
        .describe('The last ten launches that the provider refused, the latest first. They cost nothing'),
      spentUsd: z.number(),
      committedUsd: z.number().describe('Prepaid leases, beyond what is spent'),
      monthlyBudgetUsd: z.number(),
      paused: z.string().nullable().describe('Why nothing is being launched'),
    }),
  },
  'cloud.stop': {
    summary: 'Terminate every instance, and launch none until cloud.resume. Their tasks are placed again.',
    access: 'owner',
    params: z.strictObject({}),
    result: z.object({ terminating: Count }),
  },
  'cloud.resume': {
    summary: 'Allow launches again, after cloud.stop, a restore or instances that failed to start.',
    access: 'owner',
    params: z.strictObject({
      spentUsd: Usd.optional().describe(
        "What this month has cost. The site's own sum is raised to it, and never lowered",
      ),
    }),
    result: z.object({}),
  },
} as const satisfies Methods
