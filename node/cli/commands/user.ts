/** `peerbatch user`. A token is printed alone on standard output. */
import type { User } from '../../../protocols/rpc/users.ts'
import { counted } from '../../../protocols/units.ts'
import { InputError } from '../../errors.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { localTime, money, note, print, printJson, table } from '../output.ts'

type Options = ClientOptions & { account?: string; budget?: number }

export async function add(name: string, options: Options): Promise<void> {
  const { budget: budgetUsd } = options
  const added = await connect(options).call('user.add', { name, account: accountOf(options) ?? undefined, budgetUsd })
  printToken(name, added, options)
  for (const remark of added.remarks) note(remark)
}

export async function list(options: ClientOptions): Promise<void> {
  const { users } = await connect(options).call('user.list', {})
  if (options.json) printJson({ users })
  else if (users.length > 0) printUsers(users)
  else note('no users but the owner: add one with `peerbatch user add NAME`')
}

export async function update(name: string, options: Options): Promise<void> {
  const { account, budget: budgetUsd } = options
  if (account === undefined && budgetUsd === undefined) {
    throw new InputError('nothing to change: give --account, --budget or both')
  }
  const updated = await connect(options).call('user.update', { name, account: accountOf(options), budgetUsd })
  if (options.json) printJson(updated)
  else printUsers([updated])
  for (const remark of updated.remarks) note(remark)
}

export async function replaceToken(name: string, options: ClientOptions): Promise<void> {
  printToken(name, await connect(options).call('user.token', { name }), options)
}

export async function remove(name: string, options: ClientOptions): Promise<void> {
  const removed = await connect(options).call('user.remove', { name })
  const jobs = removed.cancelledJobs
  if (options.json) printJson(removed)
  else print(`Removed ${name}${jobs > 0 ? `, and cancelled ${counted(jobs, 'unfinished job')}` : ''}.`)
}

function accountOf({ account }: Options): string | null | undefined {
  return account === 'none' ? null : account
}

function printToken(name: string, result: { token: string }, { json }: ClientOptions): void {
  if (json) printJson(result)
  else print(result.token)
  note(`Send this privately to ${name}, who sets it as PEERBATCH_TOKEN. It cannot be shown again.`)
}

function printUsers(users: User[]): void {
  const rows = users.map((user) => [user.name, user.account, money(user.budgetUsd), localTime(user.addedAt)])
  print(table([['USER', 'ACCOUNT', 'BUDGET/MONTH', 'ADDED'], ...rows]))
}
