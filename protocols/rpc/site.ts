/** This site and its workers. */
import { z } from 'zod'
import { JobId } from '../ids.ts'
import { IsolationKind } from '../isolation.ts'
import { Count, type Methods, Time } from './method.ts'

export const Transfer = z.object({
  jobId: z.string().nullable().describe("null for a guest's files"),
  kind: z
    .enum(['inputs', 'software', 'outputs'])
    .describe('Logs and checkpoints count as outputs on their way home, and a checkpoint as an input on its way out'),
  direction: z.enum(['in', 'out']).describe('To this site, or from it'),
  site: z.string().describe('The site at the other end'),
  doneBytes: Count.describe('Before any compression, as is totalBytes'),
  totalBytes: Count.describe('What the receiver lacked when it began'),
  linkBytesPerSecond: z
    .number()
    .nullable()
    .describe('The measured speed of the link in this direction, which all its transfers share'),
})
export type Transfer = z.infer<typeof Transfer>

export const SITE_METHODS = {
  'site.status': {
    summary: 'This site.',
    access: 'user',
    params: z.strictObject({}),
    result: z.object({
      name: z.string(),
      version: z.string(),
      id: z.string(),
      user: z.string().describe('Whose token made this call'),
      readOnly: z.boolean().describe('That token changes nothing'),
      storage: z.object({ usedBytes: Count, quotaBytes: Count.nullable(), freeBytes: Count }),
      isolation: IsolationKind.nullable().describe(
        "How others' tasks are kept apart on the node's machine. null: they cannot be, so none runs there",
      ),
      mountsSoftware: z.boolean().describe("Whether the site's own machines can show a task software that travels"),
      warnings: z.array(z.string()),
    }),
  },
  'transfer.list': {
    summary:
      "The transfers of 1 MiB or more that are moving between this site and others. A user sees only their own jobs'.",
    access: 'user',
    params: z.strictObject({ jobId: JobId.optional().describe('Only those of this job') }),
    result: z.object({ transfers: z.array(Transfer).describe('One for each job, site, kind and direction') }),
  },
  'worker.token': {
    summary: 'Make a single-use token with which a machine joins this site as a worker.',
    access: 'owner',
    params: z.strictObject({}),
    result: z.object({ token: z.string(), expiresAt: Time }),
  },
} as const satisfies Methods
