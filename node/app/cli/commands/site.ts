/** The commands that make, run and look after a site. */
import { type Command, Option } from 'commander'
import { Client } from '../../client/index.ts'
import { dashboardLink } from '../../dashboard/link.ts'
import { type ClientOptions, findNode } from '../connect.ts'
import { nonEmpty } from '../flag-values.ts'
import { note, print, printJson } from '../output.ts'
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
    .action(async (options) => (await import('../actions/init.ts')).run(options))
  withFolderFlag(declare(program, 'start', "run a site's node in the foreground")).action(async (options) =>
    (await import('../actions/start.ts')).run(options),
  )
  clientCommand(program, 'dashboard', 'print a link that opens the web dashboard, signed in').action(dashboard)
  folderCommand(program, 'backup', "copy a site's folder, also while its node runs", '--dir lab --to lab-backup')
    .requiredOption('--to <dir>', 'where the copy goes', nonEmpty)
    .action(async (options) => (await import('../actions/backup.ts')).run(options))
  folderCommand(program, 'restore', "put a backup's jobs and files into a stopped site", '--dir lab --from lab-backup')
    .requiredOption('--from <dir>', 'a folder made by `peerbatch backup`', nonEmpty)
    .action(async (options) => (await import('../actions/restore.ts')).run(options))
  folderCommand(program, 'doctor', "check the site's node, network, disk, runners, isolation and cloud").action(
    async (options) => (await import('../actions/doctor.ts')).run(options),
  )
  folderCommand(
    program,
    'systemd',
    "print a systemd unit that runs the site's node",
    '--dir lab | sudo tee /etc/systemd/system/peerbatch.service',
    '--dir lab --user > ~/.config/systemd/user/peerbatch.service',
  )
    .option('--user', 'for your own service manager, which needs no root')
    .action(async (options) => (await import('../actions/systemd.ts')).run(options))
}

async function dashboard(options: ClientOptions): Promise<void> {
  const node = findNode(options)
  const { name, user } = await new Client(node).call('site.status', {})
  const url = dashboardLink(node)
  if (options.json) return printJson({ url })
  print(url)
  note(`This link signs in to ${name} as ${user}. It holds the token, so keep it to yourself.`)
}
