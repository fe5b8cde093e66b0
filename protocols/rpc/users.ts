/** The site's users. */
import { z } from 'zod'
import { Usd } from '../cloud.ts'
import { UnixAccount, UserName } from '../users.ts'
import { Count, type Methods, Remarks, Time } from './method.ts'

export const User = z.object({
  name: z.string(),
  account: z.string().nullable().describe('The Unix account under which their tasks run at this site'),
  budgetUsd: z.number().describe('The most that their jobs may spend on instances in a month'),
  addedAt: Time,
})
export type User = z.infer<typeof User>

const ofUser = z.strictObject({ name: UserName })
const Token = z.string().describe('Shown only now: the site keeps just its hash')

export const USER_METHODS = {
  'user.add': {
    summary: 'Add a user, who sees only their own jobs and files.',
    access: 'owner',
    params: ofUser.extend({ account: UnixAccount.optional(), budgetUsd: Usd.default(0) }),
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
    summary: "Change a user's Unix account or monthly budget. An account of null removes it.",
    access: 'owner',
    params: ofUser.extend({ account: UnixAccount.nullable().optional(), budgetUsd: Usd.optional() }),
    result: User.extend({ remarks: Remarks }),
  },
  'user.token': {
    summary: "Replace a user's token. The old one stops working at once, and their jobs go on.",
    access: 'owner',
    params: ofUser,
    result: z.object({ token: Token }),
  },
  'user.remove': {
    summary: 'Remove a user and cancel their unfinished jobs. Their outputs stay, for the owner to fetch.',
    access: 'owner',
    params: ofUser,
    result: z.object({ name: z.string(), cancelledJobs: Count }),
  },
} as const satisfies Methods
