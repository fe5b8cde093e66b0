/** `peerbatch worker` */
import type { Command } from 'commander'
import { InputError } from '../../../base/errors.ts'
import { assignment, mebibytes, nonEmpty, repeated, wholeNumber } from '../flag-values.ts'
import { clientCommand, declare, handDownFlags } from './command.ts'
import { isolationOption } from './site.ts'

export function declareWorker(program: Command): void {
  const worker = declare(program, 'worker', 'lend this machine to a site', 'token --dir lab', '--join TOKEN --cpus 8')
    .option('--join <token>', 'what `peerbatch worker token` printed at the site', nonEmpty)
    .option('--dir <dir>', "the worker's own folder", nonEmpty)
    .option('--cpus <count>', 'how many CPUs to lend (default: all)', wholeNumber(1))
    .option('--mem <size>', 'how much memory, as in 16G (default: all)', mebibytes)
    .option('--gpus <count>', 'how many GPUs', wholeNumber(0))
    .option('--label <name=value>', 'a label that jobs can require (repeatable)', repeated(assignment))
    .option('--shared-folders', "this machine sees the site's folders, so jobs with a workdir may run here")
    .addOption(isolationOption())
    .hook('preAction', handDownFlags)
    // A required option would bind `worker token` too.
    .action(async (options) => {
      if (!options.join)
        throw new InputError('worker needs --join TOKEN: `peerbatch worker token` at the site prints one')
      await (await import('../actions/worker.ts')).run(options)
    })
  clientCommand(worker, 'token', 'print a single-use token for a new worker').action(async (options) =>
    (await import('../actions/worker-token.ts')).run(options),
  )
}
