import type { Command } from 'commander'
import { folderCommand } from './command.ts'

export function declareOperations(program: Command): void {
  folderCommand(
    program,
    'doctor',
    "check the site's node, network, disk, runners, isolation and cloud",
    '--dir lab',
  ).action(async (options) => (await import('../commands/doctor.ts')).run(options))
  folderCommand(
    program,
    'systemd',
    "print a systemd unit that runs the site's node",
    '--dir lab | sudo tee /etc/systemd/system/peerbatch.service',
    '--dir lab --user > ~/.config/systemd/user/peerbatch.service',
  )
    .option('--user', 'for your own service manager, which needs no root')
    .action(async (options) => (await import('../commands/systemd.ts')).run(options))
}
