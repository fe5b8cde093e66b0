import type { Command } from 'commander'
import { clientCommand } from './command.ts'

export function declareMembers(program: Command): void {
  clientCommand(program, 'invite', 'print a single-use invite for a new site', 'hpc --dir lab')
    .argument('<name>', "the new site's name")
    .action(async (name, options) => (await import('../commands/invite.ts')).run(name, options))
  clientCommand(program, 'peers', 'list the other sites that this one knows', '--dir lab').action(async (options) =>
    (await import('../commands/peers.ts')).run(options),
  )
}
