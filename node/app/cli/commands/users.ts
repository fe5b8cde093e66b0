/** `peerbatch user`. A token is printed alone on standard output. */
import type { Command } from 'commander'
import type { User } from '../../../../protocols/rpc/users.ts'
import type { Params, Result } from '../../../../protocols/rpc.ts'
import { counted } from '../../../../protocols/units.ts'
import { InputError } from '../../../base/errors.ts'
import { money } from '../../wording/text.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { dollars, nonEmpty, orNone, repeated, seconds, wholeNumber } from '../flag-values.ts'
import { localTime, note, print, printJson, table } from '../output.ts'
import { clientCommand, clientGroup } from './command.ts'

const NAME = "the user's name"

export function declareUsers(program: Command): void {
  const user = clientGroup(program, 'user', "manage the site's users", 'add ada --dir lab')
  withRights(
    clientCommand(
      user,
      'add',
      'add a user, and print their token',
      'ada --account ada --budget 50 --dir lab',
      'prometheus --read-only --expires 365d --dir lab',
    ),
  )
    .argument('<name>', NAME)
    .action(add)
  clientCommand(user, 'list', 'list the users').action(list)
  withRights(clientCommand(user, 'update', "change a user's rights", 'ada --budget 200 --max-cpus none --dir lab'))
    .argument('<name>', NAME)
    .option('--no-read-only', 'let their token change things again')
    .action(update)
  clientCommand(user, 'token', "replace a user's token, and print the new one", 'ada --dir lab')
    .argument('<name>', NAME)
    .action(replaceToken)
  clientCommand(user, 'remove', 'remove a user, and cancel their unfinished jobs', 'ada --dir lab')
    .argument('<name>', NAME)
    .action(remove)
}

function withRights(command: Command): Command {
  return command
    .option('--account <unix|none>', 'the Unix account under which their tasks run here', nonEmpty)
    .option('--budget <usd>', 'the US dollars that their jobs may spend on instances in a month; at first 0', dollars)
    .option(
      '--project <name|none>',
      'a project that their jobs may name; repeat it for all of them',
      repeated(nonEmpty),
    )
    .option('--max-cpus <n|none>', 'the most CPUs that their tasks may have at once', orNone(wholeNumber(1)))
    .option('--read-only', 'their token submits and changes nothing')
    .option('--expires <time|none>', 'how long from now their token works, as in 90d', orNone(seconds))
}

interface Options extends ClientOptions {
  account?: string
  budget?: number
  project?: string[]
  maxCpus?: number | false
  readOnly?: boolean
  expires?: number | false
}

async function add(name: string, options: Options): Promise<void> {
  printToken(name, await connect(options).call('user.add', { name, ...rightsOf(options) }), options)
}

async function list(options: ClientOptions): Promise<void> {
  const { users } = await connect(options).call('user.list', {})
  if (options.json) printJson({ users })
  else if (users.length > 0) printUsers(users)
  else note('no users but the owner: add one with `peerbatch user add NAME`')
}

async function update(name: string, options: Options): Promise<void> {
  const rights = rightsOf(options)
  if (Object.values(rights).every((value) => value === undefined)) {
    throw new InputError('nothing to change: give --account, --budget, --project, --max-cpus, --read-only or --expires')
  }
  const updated = await connect(options).call('user.update', { name, ...rights })
  if (options.json) printJson(updated)
  else printUsers([updated])
  for (const remark of updated.remarks) note(remark)
}

async function replaceToken(name: string, options: ClientOptions): Promise<void> {
  printToken(name, await connect(options).call('user.token', { name }), options)
}

async function remove(name: string, options: ClientOptions): Promise<void> {
  const removed = await connect(options).call('user.remove', { name })
  const jobs = removed.cancelledJobs
  if (options.json) printJson(removed)
  else print(`Removed ${name}${jobs > 0 ? `, and cancelled ${counted(jobs, 'unfinished job')}` : ''}.`)
}

function rightsOf(options: Options): Omit<Params<'user.update'>, 'name'> {
  const { account, budget, project, maxCpus, readOnly, expires } = options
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
