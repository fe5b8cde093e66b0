/**
 * The command line. `commands/` declares every command, and carries out those that only call a node. Whatever needs
 * more, such as zod, YAML or libp2p, is in `actions/` and is imported only when it runs, so that the others start quickly.
 */
import { Command } from 'commander'
import { InputError } from '../../base/errors.ts'
import { packagePath } from '../../base/package-path.ts'
import { VERSION } from '../../base/version.ts'
import { declareCloud } from './commands/cloud.ts'
import { examples, handDownFlags, withNodeFlags } from './commands/command.ts'
import { declareJobChanges } from './commands/job-changes.ts'
import { declareJobQueries } from './commands/job-queries.ts'
import { declareLending } from './commands/lending.ts'
import { declareMembers } from './commands/members.ts'
import { declareSite } from './commands/site.ts'
import { declareSnakemake } from './commands/snakemake.ts'
import { declareSubmitAndPlan } from './commands/submit.ts'
import { declareUsage } from './commands/usage.ts'
import { declareUsers } from './commands/users.ts'
import { declareWorker } from './commands/worker.ts'

/** `args` is the command line as typed: parsing forgets where its `--` stood. */
export function createProgram(args: string[]): Command {
  const program = new Command('peerbatch')
    .description('Run batch jobs on a federation of sites that lend each other idle capacity.')
    .version(VERSION)
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .enablePositionalOptions()
    .showHelpAfterError('Add --help for the usage and an example.')
    .addHelpText('after', examples(['submit --dir lab --wait -- python3 -c "print(6 * 7)"', 'submit --help']))
    .hook('preAction', handDownFlags)
    .hook('preSubcommand', refuseLostFlags)
  withNodeFlags(program)
  declareSubmitAndPlan(program.commandsGroup('Jobs:'), args)
  declareJobQueries(program)
  declareJobChanges(program)
  declareSnakemake(program)
  declareSite(program.commandsGroup('Sites:'))
  declareMembers(program)
  declareLending(program)
  declareWorker(program)
  declareUsers(program.commandsGroup('Users:'))
  declareUsage(program)
  declareCloud(program.commandsGroup('The cloud:'))
  program
    .commandsGroup('Trying it out:')
    .command('testnet', 'run a federation on this machine', {
      executableFile: packagePath('bin/testnet.js'),
    })
    .command('simulate', 'run the scheduler in a simulated world', {
      executableFile: packagePath('dist/testnet/simulator/main.js'),
    })
    .command('bench', 'measure peerbatch on this machine', {
      executableFile: packagePath('dist/testnet/bench/main.js'),
    })
  return program.helpCommand('help [command]', "show a command's flags and an example")
}

/** These are executables of their own. Without this, `peerbatch --dir D testnet down` would stop another testnet. */
function refuseLostFlags(program: Command, command: Command): void {
  const [flag] = Object.keys(program.opts())
  if (flag && ['testnet', 'simulate', 'bench'].includes(command.name())) {
    throw new InputError(`${command.name()} takes no flag before its name: move --${flag} to the end, or remove it`)
  }
}
