import type { Command } from 'commander'
import { clientCommand } from './command.ts'

export function declareLending(program: Command): void {
  clientCommand(program, 'drain', 'stop lending, and let running guests finish', '--dir lab', '--dir lab --now')
    .option('--now', 'send running guests home too')
    .action(async (options) => (await import('../commands/lending.ts')).drain(options))
  clientCommand(program, 'resume', 'lend again after a drain', '--dir lab').action(async (options) =>
    (await import('../commands/lending.ts')).resume(options),
  )
}
