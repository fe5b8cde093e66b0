/** The site's users. */
import { z } from 'zod'
import { Usd } from '../cloud.ts'
import { ProjectName } from '../job-fields.ts'
import { UnixAccount, UserName } from '../users.ts'
import { Count, type Methods, Remarks, Time } from './method.ts'

const PROJECTS_PER_USER = 100
const LONGEST_TERM_SECONDS = 100 * 365 * 86_400

const MonthlyBudget = Usd.describe('The most that their jobs may spend on instances in a month')

export const User = z.object({
  name: z.string(),
  account: z.string().nullable().describe('The Unix account under which their tasks run at this site'),
  budgetUsd: MonthlyBudget,
  projects: z.array(z.string()).describe('Those that their jobs may name'),
  maxCpus: Count.nullable().describe('The most that their tasks may hold or queue for at once, at all sites together'),
  readOnly: z.boolean().describe('Their token changes nothing'),
  expiresAt: Time.nullable().describe('When their token stops working'),
  addedAt: Time,
})
export type User = z.infer<typeof User>

const ofUser = z.strictObject({ name: UserName.describe("The user's name") })
/** What is left out stays as it is, and null removes. */
const Rights = ofUser.extend({
  account: UnixAccount.nullable().optional().describe('The Unix account under which their tasks run at this site'),
  budgetUsd: MonthlyBudget.optional(),
  projects: z.array(ProjectName).max(PROJECTS_PER_USER).optional().describe('The projects that their jobs may name'),
  maxCpus: z
    .int()
    .positive()
    .nullable()
    .optional()
    .describe('The most CPUs that their tasks may hold or queue for at once'),
  readOnly: z.boolean().optional().describe('Their token changes nothing'),
  expiresInSeconds: z
    .number()
    .positive()
    .max(LONGEST_TERM_SECONDS, 'give at most 100 years')
    .nullable()
    .optional()
    .describe('How long their token works'),
})
const Token = z.string().describe('Shown only now: the site keeps just its hash')

export const USER_METHODS = {
  'user.add': {
    summary: 'Add a user, who sees only their own jobs and files.',
    access: 'owner',
    params: Rights.extend({ budgetUsd: MonthlyBudget.default(0) }),
    result: User.extend({ token: Token, remarks: Remarks }),
  },
  'user.list': {
    summary: 'The users that were added, by name.',
    access: 'owner',
    audited: false,
    params: z.strictObject({}),
    result: z.object({ users: z.array(User) }),
  },
  'user.update': {
    summary: "Change a user's rights. Null removes an account, a cap on CPUs or an expiry.",
    access: 'owner',
    params: Rights,
    result: User.extend({ remarks: Remarks }),
  },
  'user.token': {
    summary: "Replace a user's token. The old one stops working at once, and their jobs go on.",
    access: 'owner',
    params: ofUser,
    result: z.object({ token: Token, remarks: Remarks }),
  },
  'user.remove': {
    summary: 'Remove a user and cancel their unfinished jobs. Their outputs stay, for the owner to fetch.',
    access: 'owner',
    params: ofUser,
    result: z.object({ name: z.string(), cancelledJobs: Count }),
  },
} as const satisfies Methods
