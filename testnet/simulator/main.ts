/** `peerbatch simulate`: the production core in virtual time. */
import { setFlagsFromString } from 'node:v8'
import { Command, Option } from 'commander'
import { runProgram } from '../../node/app/cli/exit.ts'
import {
  bytesPerSecond,
  dollars,
  goal,
  nonEmpty,
  repeated,
  seconds,
  siteCap,
  wholeNumber,
} from '../../node/app/cli/flag-values.ts'
import { MAPPINGS } from '../../src/policy/objectives/mappings.ts'
import { POLICIES, parseSeeds, parseSites, QUEUES } from './trace/options.ts'
import { SCENARIOS } from './trace/replay.ts'

const DEFAULT_SEEDS = '1-5'

const program = new Command('peerbatch simulate')
  .description("Run the scheduler's own code in virtual time")
  .showHelpAfterError('Add --help for the usage and an example.')
  .addHelpText('after', '\nExample:\n  peerbatch simulate compare log.swf.gz --sites 12x100 --html report.html')

function declare(name: string, description: string, example: string): Command {
  return program
    .command(name)
    .description(description)
    .option('--json', 'print one JSON value')
    .addHelpText('after', `\nExample:\n  peerbatch simulate ${name} ${example}`)
}

function choice(flags: string, description: string, choices: readonly string[], byDefault: string): Option {
  return new Option(flags, description).choices(choices).default(byDefault)
}

function withLog(command: Command): Command {
  const stale = new Option('--stale <duration>', 'how late a node learns that a job has ended')
  return command
    .argument('<file>', 'a log in the Standard Workload Format, plain or gzip', nonEmpty)
    .requiredOption('--sites <sizes>', "each site's CPUs: 12x100, 100,64,32 or 2x100,64", parseSites)
    .addOption(choice('--queue <name>', "each site's queue: EASY backfilling, or strictly in order", QUEUES, 'easy'))
    .addOption(stale.argParser(seconds).default(0, '0s'))
}

function withPolicyAndSeed(command: Command): Command {
  return command
    .addOption(choice('--policy <name>', 'what nodes run, or the algorithm as published', POLICIES, 'default'))
    .option('--seed <number>', 'a seed always gives the same run', wholeNumber(0), 1)
}

withPolicyAndSeed(withLog(declare('trace', 'replay a workload log on a federation', 'log.swf.gz --sites 12x100')))
  .addOption(
    choice(
      '--scenario <name>',
      'no sharing, a central dispatcher, ask every site, ask six, or one all-knowing queue (home first, or tightest fit)',
      SCENARIOS,
      'dec-p',
    ),
  )
  .option('--schedule <file>', 'write where and when each job ran, as CSV', nonEmpty)
  .action(async (file, options) => (await import('./trace/command.ts')).run(file, options))

withLog(declare('compare', 'replay a log in every scenario, to see what sharing gains', 'log.swf.gz --sites 100,64,32'))
  .addOption(
    new Option('--seeds <seeds>', 'the seeds to average over')
      .argParser(parseSeeds)
      .default(parseSeeds(DEFAULT_SEEDS), DEFAULT_SEEDS),
  )
  .option('--html <file>', 'write a report with charts, as one self-contained page', nonEmpty)
  .action(async (file, options) => (await import('./compare/command.ts')).run(file, options))

withPolicyAndSeed(declare('scenario', 'play jobs on described sites and a cloud', 'leal-high --mapping so'))
  .argument('<name-or-file>', 'a scenario file, or a built-in one such as leal-low or comet-cheapest', nonEmpty)
  .addOption(choice('--mapping <name>', 'how the tasks are shared out among the sites', Object.keys(MAPPINGS), 'do-as'))
  .option('--deadline <duration>', "in place of each job's own", seconds)
  .option('--budget <usd>', "in place of each job's own", dollars)
  .option('--goal <goal>', "in place of each job's own: cheapest, safest or fastest", goal)
  .option('--site-cap <site=time|none>', "in place of each job's own there (repeatable)", repeated(siteCap))
  .option('--explain', "also list the scheduler's decisions")
  .option('--tasks', 'also list where and when each task ran')
  .action(async (nameOrFile, options) => (await import('./scenario/command.ts')).run(nameOrFile, options))

declare('workflow', 'replay a recorded workflow on a federation', 'montage.json --sites 4x8 --bandwidth 100Mbit')
  .argument('<file>', 'a workflow in WfFormat 1.0 to 1.6, plain or gzip', nonEmpty)
  .requiredOption('--sites <sizes>', "each site's CPUs: 4x8, or 16,8,8; the first is the home", parseSites)
  .option('--bandwidth <rate>', "of each site's link, as in 100Mbit (default: transfers are free)", bytesPerSecond)
  .option('--no-data-location', 'place tasks without regard to where their inputs are')
  .option('--no-estimates', "do not tell the scheduler the tasks' run times")
  .option('--seed <number>', 'a seed always gives the same run', wholeNumber(0), 1)
  .action(async (file, options) => (await import('./workflow/command.ts')).run(file, options))

declare(
  'faults',
  'break networks, nodes, clocks and workers at random, and check that every promise holds',
  '--seeds 1-10000',
)
  .option('--seeds <seeds>', 'one seed, or a range; a seed always gives the same run', '1-1000')
  .action(async (options) => (await import('./faults/command.ts')).run(options))

// Left alone, V8 lets garbage grow to four times the live data, and a long log is much live data.
setFlagsFromString('--heap-growing-percent=50')

await runProgram(program)
