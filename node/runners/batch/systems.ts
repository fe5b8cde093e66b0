/** The batch systems that there are runners for. */
import type { BatchRunnerConfig } from '../../../protocols/runners.ts'
import type { Run } from './commands.ts'
import { GridEngine } from './gridengine.ts'
import { HTCondor } from './htcondor.ts'
import type { BatchQueue } from './queue.ts'
import { Slurm } from './slurm.ts'

export function openQueue(config: BatchRunnerConfig, run: Run): BatchQueue {
  switch (config.kind) {
    case 'slurm':
      return new Slurm(run, config.partition)
    case 'gridengine':
      return new GridEngine(run, config)
    case 'htcondor':
      return new HTCondor(run)
  }
}
