import { type Command, Option } from 'commander'
import { dollars, nonEmpty, orNone, repeated, seconds, wholeNumber } from '../flag-values.ts'
import { moment } from '../moment.ts'
import { clientCommand, declare, handDownFlags, withNodeFlags } from './command.ts'

const NAME = "the user's name"

export function declareUsers(program: Command): void {
  const user = declare(program, 'user', "manage the site's users", 'add ada --dir lab')
  withNodeFlags(user).hook('preAction', handDownFlags)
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
    .action(async (name, options) => (await import('../commands/user.ts')).add(name, options))
  clientCommand(user, 'list', 'list the users', '--dir lab').action(async (options) =>
    (await import('../commands/user.ts')).list(options),
  )
  withRights(clientCommand(user, 'update', "change a user's rights", 'ada --budget 200 --max-cpus none --dir lab'))
    .argument('<name>', NAME)
    .option('--no-read-only', 'let their token change things again')
    .action(async (name, options) => (await import('../commands/user.ts')).update(name, options))
  clientCommand(user, 'token', "replace a user's token, and print the new one", 'ada --dir lab')
    .argument('<name>', NAME)
    .action(async (name, options) => (await import('../commands/user.ts')).replaceToken(name, options))
  clientCommand(user, 'remove', 'remove a user, and cancel their unfinished jobs', 'ada --dir lab')
    .argument('<name>', NAME)
    .action(async (name, options) => (await import('../commands/user.ts')).remove(name, options))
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

export function declareUsage(program: Command): void {
  const description = 'show the CPU-hours used at home, lent, borrowed and bought'
  withSelection(clientCommand(program, 'usage', description, '--since 30d', '--since 2027-03 --until 2027-04 --csv'))
    .addOption(new Option('--csv', 'print CSV for a spreadsheet').conflicts('json'))
    .action(async (options) => (await import('../commands/usage.ts')).run(options))
  withSelection(clientCommand(program, 'audit', 'show who ran what, and who changed what', '--since 2d --site hpc'))
    .option('--action <name>', 'only this action, as in guest.run or user.add', nonEmpty)
    .action(async (options) => (await import('../commands/audit.ts')).run(options))
}

function withSelection(command: Command): Command {
  return command
    .option('--since <time>', 'from this long ago, as in 30d, or from the start of 2027-03 or 2027-03-15', moment)
    .option('--until <time>', 'up to this time, or to the start of this day or month', moment)
    .option('--site <name>', 'only this site', nonEmpty)
    .option('--user <name>', 'only this user', nonEmpty)
}
