import type { Command } from 'commander'
import { seconds } from '../flag-values.ts'
import { clientCommand } from './command.ts'

export function declareMembers(program: Command): void {
  clientCommand(
    program,
    'invite',
    'print a single-use invite for a new site',
    'hpc --dir lab',
    'hq --admin --expires 1h',
  )
    .argument('<name>', "the new site's name")
    .option('--admin', 'let the new site invite, renew and revoke sites too')
    .option('--expires <time>', 'how long the invite can be used (default: 7d)', seconds)
    .action(async (name, options) => (await import('../commands/invite.ts')).run(name, options))
  clientCommand(program, 'peers', 'list the other sites that this one knows', '--dir lab').action(async (options) =>
    (await import('../commands/peers.ts')).run(options),
  )
  clientCommand(program, 'members', "list the federation's sites, with their roles and standing", '--dir lab').action(
    async (options) => (await import('../commands/members.ts')).list(options),
  )
  clientCommand(program, 'revoke', 'put a site out of the federation for good, and recall its work', 'hpc --dir lab')
    .argument('<name>', "the site's name")
    .action(async (name, options) => (await import('../commands/members.ts')).revoke(name, options))
  clientCommand(program, 'renew', 'let a site whose certificate has expired back in', 'hpc --dir lab')
    .argument('<name>', "the site's name")
    .action(async (name, options) => (await import('../commands/members.ts')).renew(name, options))
  clientCommand(program, 'leave', "take this site out of the federation for good; guests' tasks end", '--dir hpc')
    .option('--force', 'leave even as the last admin site')
    .action(async (options) => (await import('../commands/members.ts')).leave(options))
}
