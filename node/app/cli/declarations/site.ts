import { type Command, Option } from 'commander'
import { nonEmpty } from '../flag-values.ts'
import { clientCommand, declare, folderCommand, withFolderFlag } from './command.ts'

export function isolationOption(): Option {
  const meaning = "how others' tasks are kept apart (default: the first of bubblewrap and account that works)"
  return new Option('--isolation <kind>', meaning).choices(['bubblewrap', 'account', 'none'])
}

export function declareSite(program: Command): void {
  folderCommand(
    program,
    'init',
    'make a site that founds a federation, or joins one',
    '--dir lab --name lab --lend all',
    '--dir hpc --name hpc --runner slurm --join INVITE',
  )
    .requiredOption('--name <name>', "the site's name in the federation")
    .option('--join <invite>', 'join with what `peerbatch invite` printed at an admin site')
    .option('--runner <kind>', 'what runs the tasks: local (default), slurm, gridengine, htcondor, or auto')
    .option('--lend <all|cpus>', 'how many CPUs other sites may use (default: none)')
    .addOption(isolationOption())
    .option('--listen <host:port>', 'where peers connect; port 0 picks a free one')
    .addOption(new Option('--outbound-only', 'only dial out, as behind a firewall').conflicts('listen'))
    .option('--rpc <host:port>', 'where commands connect; port 0 picks a free one')
    .action(async (options) => (await import('../commands/init.ts')).run(options))
  withFolderFlag(declare(program, 'start', "run a site's node in the foreground", '--dir lab')).action(
    async (options) => (await import('../commands/start.ts')).run(options),
  )
  clientCommand(program, 'dashboard', 'print a link that opens the web dashboard, signed in', '--dir lab').action(
    async (options) => (await import('../commands/dashboard.ts')).run(options),
  )
  folderCommand(program, 'backup', "copy a site's folder, also while its node runs", '--dir lab --to lab-backup')
    .requiredOption('--to <dir>', 'where the copy goes', nonEmpty)
    .action(async (options) => (await import('../commands/backup.ts')).run(options))
  folderCommand(program, 'restore', "put a backup's jobs and files into a stopped site", '--dir lab --from lab-backup')
    .requiredOption('--from <dir>', 'a folder made by `peerbatch backup`', nonEmpty)
    .action(async (options) => (await import('../commands/restore.ts')).run(options))
}
