import type { Command } from 'commander'
import { guestParty } from '../flag-values.ts'
import { clientCommand, declare, handDownFlags, withNodeFlags } from './command.ts'

const PARTY = 'a site, or one of its users as SITE/USER'

export function declareLending(program: Command): void {
  clientCommand(program, 'drain', 'stop lending, and let running guests finish', '--dir lab', '--dir lab --now')
    .option('--now', 'send running guests home too')
    .option('--all', "start none of the site's own tasks either; with --now, end those that run")
    .action(async (options) => (await import('../commands/lending.ts')).drain(options))
  clientCommand(program, 'resume', 'lend again after a drain', '--dir lab').action(async (options) =>
    (await import('../commands/lending.ts')).resume(options),
  )

  const guests = declare(program, 'guests', "stop or shut out other sites' work", 'bar hpc/ada --dir lab')
  withNodeFlags(guests).hook('preAction', handDownFlags)
  clientCommand(guests, 'stop', "end a guest job's tasks here, and take no more of them", 'JOB --dir lab')
    .argument('<job>', 'a job id, as `jobs --guests` prints it')
    .action(async (job, options) => (await import('../commands/guests.ts')).stop(job, options))
  clientCommand(guests, 'bar', 'take no tasks of a site or a user, and let running ones finish', 'hpc/ada --dir lab')
    .argument('<site[/user]>', PARTY, guestParty)
    .option('--now', 'send running tasks home too')
    .action(async (party, options) => (await import('../commands/guests.ts')).bar(party, options))
  clientCommand(guests, 'allow', 'lift the bars on a site or a user', 'hpc --dir lab')
    .argument('<site[/user]>', PARTY, guestParty)
    .action(async (party, options) => (await import('../commands/guests.ts')).allow(party, options))
}
