/** `peerbatch user`. A token is printed alone on standard output. */
import type { User } from '../../../../protocols/rpc/users.ts'
import type { Params, Result } from '../../../../protocols/rpc.ts'
import { counted } from '../../../../protocols/units.ts'
import { InputError } from '../../../base/errors.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { localTime, money, note, print, printJson, table } from '../output.ts'

interface Options extends ClientOptions {
  account?: string
  budget?: number
  project?: string[]
  maxCpus?: number | false
  readOnly?: boolean
  expires?: number | false
}

export async function add(name: string, options: Options): Promise<void> {
  printToken(name, await connect(options).call('user.add', { name, ...rightsOf(options) }), options)
}

export async function list(options: ClientOptions): Promise<void> {
  const { users } = await connect(options).call('user.list', {})
  if (options.json) printJson({ users })
  else if (users.length > 0) printUsers(users)
  else note('no users but the owner: add one with `peerbatch user add NAME`')
}

export async function update(name: string, options: Options): Promise<void> {
  const rights = rightsOf(options)
  if (Object.values(rights).every((value) => value === undefined)) {
    throw new InputError('nothing to change: give --account, --budget, --project, --max-cpus, --read-only or --expires')
  }
  const updated = await connect(options).call('user.update', { name, ...rights })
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

function rightsOf({
  account,
  budget,
  project,
  maxCpus,
  readOnly,
  expires,
}: Options): Omit<Params<'user.update'>, 'name'> {
  return {
    account: account === 'none' ? null : account,
    budgetUsd: budget,
    projects: project?.filter((name) => name !== 'none'),
    maxCpus: maxCpus === false ? null : maxCpus,
    readOnly,
    expiresInSeconds: expires === false ? null : expires,
  }
}

function printToken(name: string, result: Result<'user.token'>, { json }: ClientOptions): void {
  if (json) printJson(result)
  else print(result.token)
  note(`Send this privately to ${name}, who sets it as PEERBATCH_TOKEN. It cannot be shown again.`)
  for (const remark of result.remarks) note(remark)
}

function printUsers(users: User[]): void {
  const rows = users.map((user) => [
    ...[user.name, user.account, money(user.budgetUsd), localTime(user.addedAt), user.projects.join(', ') || null],
    ...[user.maxCpus, user.readOnly ? 'read-only' : 'full', user.expiresAt && localTime(user.expiresAt)],
  ])
  print(table([['USER', 'ACCOUNT', 'BUDGET/MONTH', 'ADDED', 'PROJECTS', 'MAX CPUS', 'ACCESS', 'EXPIRES'], ...rows]))
}
