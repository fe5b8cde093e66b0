/** This site and its workers. */
import { z } from 'zod'
import { IsolationKind } from '../isolation.ts'
import { Count, type Methods, Time } from './method.ts'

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
      storage: z.object({ usedBytes: Count, quotaBytes: Count.nullable(), freeBytes: Count }),
      isolation: IsolationKind.nullable().describe(
        "How others' tasks are kept apart on the node's machine. null: they cannot be, so none runs there",
      ),
      mountsSoftware: z.boolean().describe("Whether the site's own machines can show a task software that travels"),
      warnings: z.array(z.string()),
    }),
  },
  'worker.token': {
    summary: 'Make a single-use token with which a machine joins this site as a worker.',
    access: 'owner',
    params: z.strictObject({}),
    result: z.object({ token: z.string(), expiresAt: Time }),
  },
} as const satisfies Methods
