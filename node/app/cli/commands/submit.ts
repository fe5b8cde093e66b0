/** `peerbatch submit` and `plan`, which take a job in the same way. */
import { type Command, Option } from 'commander'
import {
  assignment,
  deadline,
  dollars,
  goal,
  mebibytes,
  nonEmpty,
  repeated,
  seconds,
  siteCap,
  wholeNumber,
} from '../flag-values.ts'
import type { Words } from '../submission/spec-flags.ts'
import { clientCommand } from './command.ts'
import { acceptSbatchOptions } from './sbatch-options.ts'

export function declareSubmitAndPlan(program: Command, args: string[]): void {
  const submit = clientCommand(
    program,
    'submit',
    'submit a job, and print its id',
    '--wait --inputs count.py --array 1-10 -- python3 count.py {index}',
    '--sweep c=0.1,1,10 --time 2h job.yaml',
    '--deadline 6h --budget 5 job.yaml',
    'align.sbatch sample-7',
    '--each-line commands.txt',
  )
    .usage(
      ['[options] FILE', '[options] SCRIPT [--] [ARG...]', '[options] -- COMMAND [ARG...]'].join(
        '\n       peerbatch submit ',
      ),
    )
    .argument('[words...]')
    .option('--wait', "show progress, fetch the outputs, and exit by the job's result")
    .option('--to <dir>', 'with --wait: a folder or s3:// prefix for the outputs (default: ./JOB)', nonEmpty)
    .addOption(
      new Option('--reuse <job>', 'take over the results of the same tasks in this job of yours')
        .argParser(nonEmpty)
        .conflicts(['after', 'dependency']),
    )
    .addOption(new Option('--dry-run', 'check the job and print its spec; needs no node').conflicts('wait'))
    .option('--parsable', "as sbatch's; submit prints only the id in any case")
    .option('--wrap <command>', "as sbatch's: run this shell text as a Slurm script", nonEmpty)
  const sbatchOptions = acceptSbatchOptions(withSpecFlags(submit), args)
  submit.action(async (typed: string[], options) => {
    const words = splitWords(typed, args)
    const sbatch = sbatchOptions(words.files[0])
    await (await import('../actions/submit.ts')).run(words, { ...options, sbatch })
  })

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
  withSpecFlags(plan).action(async (words: string[], options) =>
    (await import('../actions/plan.ts')).run(splitWords(words, args), options),
  )
}

function withSpecFlags(command: Command): Command {
  return command
    .option('--name <name>', 'a name for the job', nonEmpty)
    .option('--notify <text>', "handed to the site's notify command when the job ends, as an address may be", nonEmpty)
    .optionsGroup('What each task needs:')
    .option('--cpus <count>', 'CPUs', wholeNumber(1))
    .option('--mem <size>', 'memory, as in 512M or 4G', mebibytes)
    .option('--disk <size>', 'disk for what a task writes and prints', mebibytes)
    .option('--gpus <count>', 'GPUs', wholeNumber(0))
    .option('--gpu-type <type>', 'the type of GPU', nonEmpty)
    .option('--time <duration>', 'a time limit, as in 90s, 2h30m or 1:30:00', seconds)
    .option('--require <name=value>', 'os, arch, or a label of the site (repeatable)', repeated(assignment))
    .option('--env <name=value>', 'an environment variable (repeatable)', repeated(assignment))
    .option(
      '--secret <name>',
      'a variable of this shell, whose value is shown nowhere (repeatable)',
      repeated(nonEmpty),
    )
    .optionsGroup('Files:')
    .option('--inputs <path>', 'a file, folder, glob, or https:// or s3:// address (repeatable)', repeated(nonEmpty))
    .option(
      '--shared <path>',
      'as --inputs, but read-only, and not copied for each task (repeatable)',
      repeated(nonEmpty),
    )
    .option(
      '--dataset <name>',
      'a folder that the site must have, which appears as NAME/ (repeatable)',
      repeated(nonEmpty),
    )
    .option('--outputs <glob>', 'files to bring home (repeatable; default: every new file)', repeated(nonEmpty))
    .option('--chdir <dir>', 'run in this folder, at home only; no files travel', nonEmpty)
    .option('--as-is', 'send a batch script unread, to a fresh folder that holds only its inputs')
    .optionsGroup('Long tasks:')
    .option(
      '--checkpoint <path>',
      'what the program saves, for its next attempt to resume from (repeatable)',
      repeated(nonEmpty),
    )
    .option('--checkpoint-every <duration>', 'how often it goes home (default: 10m)', nonEmpty)
    .option('--grace <duration>', 'from SIGTERM to SIGKILL (default: 30s with --checkpoint, else 2s)', nonEmpty)
    .optionsGroup('Software:')
    .option(
      '--software <path>',
      'an environment, environment.yml or folder of programs to send along, or "none" (repeatable; default: the active environment)',
      repeated(nonEmpty),
    )
    .option('--image <reference>', "a registry's image, an archive or a .sif file to run in", nonEmpty)
    .option(
      '--module <name>',
      'an environment module that the site must have, to load (repeatable)',
      repeated(nonEmpty),
    )
    .optionsGroup('Many tasks:')
    .addOption(new Option('--array <indexes>', 'as in 1-1000:2%50; fills in {index}').conflicts(['sweep', 'sweepFile']))
    .option('--sweep <name=a,b,c>', 'a task for each combination; fills in {name} (repeatable)', repeated(assignment))
    .addOption(new Option('--sweep-file <file>', 'a task for each row of a CSV or TSV file').conflicts('sweep'))
    .addOption(
      new Option('--each-line <file>', 'a task for each line of shell text in a file; - is standard input').conflicts([
        'array',
        'sweep',
        'sweepFile',
      ]),
    )
    .option('--size <name>', "the parameter that a task's run time is proportional to", nonEmpty)
    .option('--max-parallel <count>', 'how many tasks may run at once', wholeNumber(1))
    .optionsGroup('Where, when, and how often:')
    .option(
      '--after <job[:when]>',
      'once it has succeeded; or :ended, :failed, :started (repeatable)',
      repeated(nonEmpty),
    )
    .option('-d, --dependency <list>', "as sbatch's: afterok:JOB, afterany, afternotok, after, aftercorr, singleton")
    .option('--site <name>', 'a site that may run it, or "any" (repeatable)', repeated(nonEmpty))
    .option('--exclude-site <name>', 'a site that may not (repeatable)', repeated(nonEmpty))
    .addOption(new Option('--cloud <kind>', 'which clouds its data may go to').choices(['never', 'private', 'any']))
    .option('--project <name>', 'use the pilots that the site keeps for this project', nonEmpty)
    .option('--retries <count>', "further attempts after a task's own failure", wholeNumber(0))
    .addOption(new Option('--when-unreachable <action>', 'when a host stays silent').choices(['rerun', 'wait']))
    .optionsGroup('By when, and at what cost:')
    .option('--deadline <time>', 'as in 6h, or "2027-03-01 18:00" in local time; missing it cancels nothing', deadline)
    .option('--budget <usd>', 'the most to spend on instances, in US dollars (default: nothing)', dollars)
    .option('--goal <goal>', 'meet the deadline (cheapest, the default; safest), or end soonest (fastest)', goal)
    .option('--site-cap <site=time>', 'the most CPU time to use there, as in hpc=500h (repeatable)', repeated(siteCap))
}

function splitWords(words: string[], args: string[]): Words {
  const command = args.includes('--') ? args.slice(args.indexOf('--') + 1) : []
  return { files: words.slice(0, words.length - command.length), command }
}
