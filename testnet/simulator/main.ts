/** `peerbatch simulate`: the production core in virtual time. */
import { Command } from 'commander'
import { runProgram } from '../../node/cli/exit.ts'

const program = new Command('peerbatch simulate').description("Run the scheduler's own code in virtual time")

program
  .command('faults')
  .description('break networks, nodes, clocks and workers at random, and check that every promise holds')
  .option('--seeds <seeds>', 'one seed, or a range; a seed always gives the same run', '1-1000')
  .option('--json', 'print one JSON value')
  .addHelpText('after', '\nExample:\n  peerbatch simulate faults --seeds 1-10000')
  .action(async (options) => (await import('./faults/command.ts')).run(options))

await runProgram(program)
