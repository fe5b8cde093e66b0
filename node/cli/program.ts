/**
 * Every command's flags and help. A command's body is imported only when it runs, so that a quick one
 * never pays for zod, YAML or libp2p.
 */
import { fileURLToPath } from 'node:url'
import { Command, Option } from 'commander'
import type { State } from '../../protocols/rpc.ts'
import { InputError } from '../errors.ts'
import { VERSION } from '../version.ts'
import {
  assignment,
  deadline,
  deadlineOrNone,
  dollars,
  goal,
  mebibytes,
  nonEmpty,
  repeated,
  seconds,
  wholeNumber,
} from './flag-values.ts'
import type { Words } from './submission/draft.ts'

const STATES: State[] = ['pending', 'queued', 'running', 'succeeded', 'failed', 'cancelled']
const JOB = 'a job id, as submit prints it'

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
  withNodeFlags(program)
  declareSubmit(program.commandsGroup('Jobs:'), args)
  declarePlan(program, args)
  declareJobQueries(program)
  declareJobActions(program)
  declareSiteCommands(program.commandsGroup('Sites:'))
  declareWorker(program)
  declareCloud(program.commandsGroup('The cloud:'))
  program
    .commandsGroup('Trying it out:')
    .command('testnet', 'run a federation on this machine', { executableFile: compiled('testnet/main.js') })
    .command('simulate', 'run the scheduler in a simulated world', {
      executableFile: compiled('testnet/simulator/main.js'),
    })
  return program.helpCommand('help [command]', "show a command's flags and an example")
}

function handDownFlags(parent: Command, command: Command): void {
  for (const [name, value] of Object.entries(parent.opts())) {
    if (command.getOptionValueSource(name) !== 'cli') command.setOptionValue(name, value)
  }
}

/** A command's name as it is typed, as in `cloud network up`. */
function fullName(parent: Command, name: string): string {
  return parent.parent ? fullName(parent.parent, `${parent.name()} ${name}`) : name
}

function compiled(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url))
}

function examples(lines: string[]): string {
  return `\nExample${lines.length > 1 ? 's' : ''}:\n${lines.map((line) => `  peerbatch ${line}`).join('\n')}`
}

function withNodeFlags(command: Command): Command {
  return command
    .optionsGroup('Finding the node:')
    .option('--dir <dir>', "the site's folder (or PEERBATCH_DIR)", nonEmpty)
    .option('--url <url>', "the node's address (or PEERBATCH_URL)", nonEmpty)
    .option('--token <token>', 'its token (or PEERBATCH_TOKEN)', nonEmpty)
    .optionsGroup('Options:')
}

function declare(program: Command, name: string, description: string, ...uses: string[]): Command {
  return program
    .command(name)
    .description(description)
    .addHelpText('after', examples(uses.map((use) => `${fullName(program, name)} ${use}`.trim())))
}

/** A command that talks to a running node. */
function clientCommand(program: Command, name: string, description: string, ...uses: string[]): Command {
  return withNodeFlags(declare(program, name, description, ...uses).option('--json', 'print one JSON value'))
}

/** A command that works on a site's folder. Commander's own check for a required flag would miss `--dir D init`. */
function folderCommand(program: Command, name: string, description: string, ...uses: string[]): Command {
  return declare(program, name, description, ...uses)
    .option('--dir <dir>', "the site's folder (or PEERBATCH_DIR)", nonEmpty)
    .hook('preAction', (command) => {
      const dir = command.getOptionValue('dir') ?? process.env.PEERBATCH_DIR
      if (!dir)
        throw new InputError(`${fullName(program, name)} needs the site's folder: give --dir, or set PEERBATCH_DIR`)
      command.setOptionValue('dir', dir)
    })
}

function declareSubmit(program: Command, args: string[]): void {
  const submit = clientCommand(
    program,
    'submit',
    'submit a job, and print its id',
    '--wait --inputs count.py --array 1-10 -- python3 count.py {index}',
    '--sweep c=0.1,1,10 --time 2h job.yaml',
    '--deadline 6h --budget 5 job.yaml',
  )
    .usage('[options] FILE\n       peerbatch submit [options] -- COMMAND [ARG...]')
    .argument('[words...]')
    .option('--name <name>', 'a name for the job')
    .option('--wait', "show progress, fetch the outputs, and exit by the job's result")
    .option('--to <dir>', 'with --wait: where the outputs go (default: a folder named after the job id)', nonEmpty)
    .addOption(new Option('--dry-run', 'check the job and print its spec; needs no node').conflicts('wait'))
  withSpecFlags(submit).action(async (words: string[], options) =>
    (await import('./commands/submit.ts')).run(splitWords(words, args), options),
  )
}

function declarePlan(program: Command, args: string[]): void {
  const description = 'show when a job would end and what it would cost, without submitting it'
  const plan = clientCommand(
    program,
    'plan',
    description,
    'job.yaml',
    '--array 1-500 --time 10m --deadline 2h -- ./fit {index}',
  )
    .usage('[options] FILE\n       peerbatch plan [options] -- COMMAND [ARG...]')
    .argument('[words...]')
    .option('--name <name>', 'a name for the job')
  withSpecFlags(plan).action(async (words: string[], options) =>
    (await import('./commands/plan.ts')).run(splitWords(words, args), options),
  )
}

function withSpecFlags(command: Command): Command {
  return command
    .optionsGroup('What each task needs:')
    .option('--cpus <count>', 'CPUs', wholeNumber(1))
    .option('--mem <size>', 'memory, as in 512M or 4G', mebibytes)
    .option('--gpus <count>', 'GPUs', wholeNumber(0))
    .option('--gpu-type <type>', 'the type of GPU', nonEmpty)
    .option('--time <duration>', 'a time limit, as in 90s, 2h30m or 1:30:00', seconds)
    .option('--require <name=value>', 'os, arch, or a label of the site (repeatable)', repeated(assignment))
    .option('--env <name=value>', 'an environment variable (repeatable)', repeated(assignment))
    .optionsGroup('Files:')
    .option('--inputs <path>', 'a file, folder or glob to send along (repeatable)', repeated(nonEmpty))
    .option('--outputs <glob>', 'files to bring home (repeatable; default: every new file)', repeated(nonEmpty))
    .option('--chdir <dir>', 'run in this folder, at home only; no files travel', nonEmpty)
    .optionsGroup('Many tasks:')
    .addOption(new Option('--array <indexes>', 'as in 1-1000:2%50; fills in {index}').conflicts(['sweep', 'sweepFile']))
    .option('--sweep <name=a,b,c>', 'a task for each combination; fills in {name} (repeatable)', repeated(assignment))
    .addOption(new Option('--sweep-file <file>', 'a task for each row of a CSV or TSV file').conflicts('sweep'))
    .option('--max-parallel <count>', 'how many tasks may run at once', wholeNumber(1))
    .optionsGroup('Where, and how often:')
    .option('--site <name>', 'a site that may run it, or "any" (repeatable)', repeated(nonEmpty))
    .option('--exclude-site <name>', 'a site that may not (repeatable)', repeated(nonEmpty))
    .addOption(new Option('--cloud <kind>', 'which clouds its data may go to').choices(['never', 'private', 'any']))
    .option('--retries <count>', "further attempts after a task's own failure", wholeNumber(0))
    .addOption(new Option('--when-unreachable <action>', 'when a host stays silent').choices(['rerun', 'wait']))
    .optionsGroup('By when, and at what cost:')
    .option('--deadline <time>', 'as in 6h, or "2027-03-01 18:00" in local time; missing it cancels nothing', deadline)
    .option('--budget <usd>', 'the most to spend on instances, in US dollars (default: nothing)', dollars)
    .option('--goal <goal>', 'cheapest: meet the deadline at the least cost', goal)
}

function splitWords(words: string[], args: string[]): Words {
  const command = args.includes('--') ? args.slice(args.indexOf('--') + 1) : []
  return { files: words.slice(0, words.length - command.length), command }
}

function declareJobQueries(program: Command): void {
  clientCommand(program, 'jobs', 'list jobs, newest first', '--state running')
    .addOption(new Option('--state <state>', 'only jobs in this state').choices(STATES))
    .action(async (options) => (await import('./commands/jobs.ts')).run(options))
  clientCommand(program, 'status', "show a job's state and progress", 'JOB')
    .argument('<job>', JOB)
    .action(async (job, options) => (await import('./commands/status.ts')).run(job, options))
  clientCommand(program, 'tasks', "list a job's tasks", 'JOB --state failed')
    .argument('<job>', JOB)
    .addOption(new Option('--state <state>', 'only tasks in this state').choices(STATES))
    .action(async (job, options) => (await import('./commands/tasks.ts')).run(job, options))
  clientCommand(program, 'wait', 'wait until a job ends, and exit by its result', 'JOB --timeout 2h')
    .argument('<job>', JOB)
    .option('--timeout <duration>', 'stop waiting after this long, with exit status 1; the job goes on', seconds)
    .action(async (job, options) => (await import('./commands/wait.ts')).run(job, options))
  clientCommand(program, 'logs', "print a task's standard output or error", 'JOB --task 7 --stderr --follow')
    .argument('<job>', JOB)
    .option('--task <index>', 'which task (default: the first)', wholeNumber(0))
    .option('--attempt <number>', 'which attempt (default: the one with the result, else the latest)', wholeNumber(1))
    .option('--stderr', 'standard error instead of standard output')
    .option('--follow', 'keep printing until the task ends')
    .action(async (job, options) => (await import('./commands/logs.ts')).run(job, options))
  clientCommand(program, 'fetch', "download a job's outputs", 'JOB --to results')
    .argument('<job>', JOB)
    .requiredOption('--to <dir>', "where they go: DIR/PATH for a job's only task, else DIR/INDEX/PATH", nonEmpty)
    .option('--merge', "put every task's files straight into DIR, unless two would collide")
    .action(async (job, options) => (await import('./commands/fetch.ts')).run(job, options))
  clientCommand(program, 'explain', "show a job's history: offers, refusals, moves and its expected start", 'JOB')
    .argument('<job>', JOB)
    .action(async (job, options) => (await import('./commands/explain.ts')).run(job, options))
}

function declareJobActions(program: Command): void {
  clientCommand(program, 'cancel', 'cancel the tasks that have not ended', 'JOB OTHER-JOB')
    .argument('<job...>', 'job ids')
    .action(async (jobs, options) => (await import('./commands/cancel.ts')).run(jobs, options))
  clientCommand(program, 'retry', "run a job's failed tasks again", 'JOB --time 4h --mem 8G')
    .argument('<job>', JOB)
    .option('--time <duration>', 'a new time limit', seconds)
    .option('--mem <size>', 'a new amount of memory', mebibytes)
    .action(async (job, options) => (await import('./commands/retry.ts')).run(job, options))
  clientCommand(program, 'update', "change an unfinished job's deadline or budget", 'JOB --deadline 3h --budget 12.50')
    .argument('<job>', JOB)
    .option('--deadline <time|none>', 'as in 3h from now, or "2027-03-01 18:00" in local time', deadlineOrNone)
    .option('--budget <usd>', 'the new total in US dollars, with what is already spent', dollars)
    .action(async (job, options) => (await import('./commands/update.ts')).run(job, options))
  clientCommand(program, 'delete', 'delete an ended job with its outputs and logs', 'JOB')
    .argument('<job>', JOB)
    .action(async (job, options) => (await import('./commands/delete.ts')).run(job, options))
}

function declareSiteCommands(program: Command): void {
  folderCommand(
    program,
    'init',
    'make a site that founds a federation, or joins one',
    '--dir lab --name lab --lend all',
    '--dir hpc --name hpc --join INVITE',
  )
    .requiredOption('--name <name>', "the site's name in the federation")
    .option('--join <invite>', 'join with what `peerbatch invite` printed at an admin site')
    .option('--runner <kind>', 'what runs the tasks: local')
    .option('--lend <all|cpus>', 'how many CPUs other sites may use (default: none)')
    .option('--listen <host:port>', 'where peers connect; port 0 picks a free one')
    .addOption(new Option('--outbound-only', 'only dial out, as behind a firewall').conflicts('listen'))
    .option('--rpc <host:port>', 'where commands connect; port 0 picks a free one')
    .option('--json', 'print one JSON value')
    .action(async (options) => (await import('./commands/init.ts')).run(options))
  folderCommand(program, 'start', "run a site's node in the foreground", '--dir lab').action(async (options) =>
    (await import('./commands/start.ts')).run(options),
  )
  clientCommand(program, 'invite', 'print a single-use invite for a new site', 'hpc --dir lab')
    .argument('<name>', "the new site's name")
    .action(async (name, options) => (await import('./commands/invite.ts')).run(name, options))
  clientCommand(program, 'peers', 'list the other sites that this one knows', '--dir lab').action(async (options) =>
    (await import('./commands/peers.ts')).run(options),
  )
  folderCommand(program, 'backup', "copy a site's folder, also while its node runs", '--dir lab --to lab-backup')
    .requiredOption('--to <dir>', 'where the copy goes', nonEmpty)
    .option('--json', 'print one JSON value')
    .action(async (options) => (await import('./commands/backup.ts')).run(options))
}

function declareWorker(program: Command): void {
  const worker = declare(program, 'worker', 'lend this machine to a site', 'token --dir lab', '--join TOKEN --cpus 8')
    .option('--join <token>', 'what `peerbatch worker token` printed at the site', nonEmpty)
    .option('--dir <dir>', "the worker's own folder", nonEmpty)
    .option('--cpus <count>', 'how many CPUs to lend (default: all)', wholeNumber(1))
    .option('--mem <size>', 'how much memory, as in 16G (default: all)', mebibytes)
    .option('--gpus <count>', 'how many GPUs', wholeNumber(0))
    .option('--label <name=value>', 'a label that jobs can require (repeatable)', repeated(assignment))
    .hook('preAction', handDownFlags)
    // A required option would bind `worker token` too.
    .action(async (options) => {
      if (!options.join)
        throw new InputError('worker needs --join TOKEN: `peerbatch worker token` at the site prints one')
      await (await import('./commands/worker.ts')).run(options)
    })
  clientCommand(worker, 'token', 'print a single-use token for a new worker', '--dir lab').action(async (options) =>
    (await import('./commands/worker-token.ts')).run(options),
  )
}

function declareCloud(program: Command): void {
  const cloud = declare(program, 'cloud', "see and control the site's instances", 'status --dir lab')
  withNodeFlags(cloud).hook('preAction', handDownFlags)
  clientCommand(cloud, 'status', "list the instances, and this month's spending", '--dir lab').action(async (options) =>
    (await import('./commands/cloud.ts')).status(options),
  )
  clientCommand(cloud, 'stop', 'terminate every instance, and launch none until resume', '--dir lab').action(
    async (options) => (await import('./commands/cloud.ts')).stop(options),
  )
  clientCommand(cloud, 'resume', 'allow launches again', '--dir lab').action(async (options) =>
    (await import('./commands/cloud.ts')).resume(options),
  )

  const network = declare(cloud, 'network', 'make or remove the private network and its VPN', 'up --dir lab')
  folderCommand(
    network,
    'up',
    "make the VPC and VPN, and write the site's strongSwan configuration",
    '--dir lab --public-ip 203.0.113.7 --local-cidr 192.168.1.0/24',
  )
    .option('--public-ip <address>', "the public address of the site's end of the VPN", nonEmpty)
    .option('--local-cidr <range>', "the site's addresses that instances may reach", nonEmpty)
    .option('--vpc-cidr <range>', "the VPC's addresses", nonEmpty)
    .option('--json', 'print one JSON value')
    .action(async (options) => (await import('./commands/cloud-network.ts')).up(options))
  folderCommand(network, 'down', 'remove all that `up` made', '--dir lab')
    .option('--json', 'print one JSON value')
    .action(async (options) => (await import('./commands/cloud-network.ts')).down(options))

  const image = declare(cloud, 'image', 'make or remove an image that boots ready to work', 'build --dir lab')
  folderCommand(image, 'build', 'make the image, on an instance rented for the purpose', '--dir lab --arch arm64')
    .addOption(new Option('--arch <arch>', 'its architecture').choices(['x64', 'arm64']))
    .option('--json', 'print one JSON value')
    .action(async (options) => (await import('./commands/cloud-image.ts')).build(options))
  folderCommand(image, 'remove', "remove the site's images", '--dir lab')
    .option('--json', 'print one JSON value')
    .action(async (options) => (await import('./commands/cloud-image.ts')).remove(options))

  folderCommand(program, 'doctor', "check the site's cloud by dry run, spending nothing", '--dir lab')
    .option('--json', 'print one JSON value')
    .action(async (options) => (await import('./commands/doctor.ts')).run(options))
}
