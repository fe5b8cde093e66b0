/** The commands behind the Snakemake profile. */
import type { Command } from 'commander'
import { packagePath } from '../../../base/package-path.ts'
import { print } from '../output.ts'
import { declare, handDownFlags, withNodeFlags } from './command.ts'

export function declareSnakemake(program: Command): void {
  const snakemake = declare(program, 'snakemake', "run a Snakemake workflow's jobs through a node", 'profile')
  snakemake.hook('preAction', handDownFlags)
  declare(
    snakemake,
    'profile',
    'print the folder to give to `snakemake --profile`',
    '| xargs snakemake --profile',
  ).action(() => print(packagePath('snakemake')))
  withNodeFlags(declare(snakemake, 'submit', 'submit a job script, for `snakemake --cluster`', 'snakejob.align.1.sh'))
    .argument('<script>', 'as Snakemake wrote it')
    .action(async (script, options) => (await import('../actions/snakemake.ts')).submit(script, options))
  withNodeFlags(
    declare(snakemake, 'status', 'print running, success or failed, for `snakemake --cluster-status`', 'JOB'),
  )
    .argument('<job>', 'a job id')
    .action(async (job, options) => (await import('../actions/snakemake.ts')).status(job, options))
}
