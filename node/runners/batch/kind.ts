/** Makes a batch runner from site.yaml. systems.ts lists the batch systems. */

import { WorkerId } from '../../../protocols/ids.ts'
import { type BatchRunnerConfig, runnerName } from '../../../protocols/runners.ts'
import { batchTrouble } from '../../execution/probe/report.ts'
import type { RunnerKind } from '../runner.ts'
import { reportingAs } from '../single-worker.ts'
import { checkBatchRunner } from './batch-checks.ts'
import { BatchRunner } from './batch-runner.ts'
import { FIRST_ANSWER_MS, machineOf } from './capacity.ts'
import { commandRunner } from './commands.ts'
import { hostsCanMount } from './job-settings.ts'
import { openQueue } from './systems.ts'

export const BATCH: RunnerKind<BatchRunnerConfig> = {
  open(config, context): BatchRunner {
    const { labels, guests, isolation } = context.config
    const worker = WorkerId.parse(runnerName(config))
    const ownerOnly = guests.sites !== 'none' && batchTrouble(context.config, context.isolation) !== undefined
    const cannotMount = !hostsCanMount(isolation)
    return new BatchRunner({
      ...reportingAs(worker, context),
      config,
      labels,
      terms: { guests, isolation, secrets: context.isolation.terms.hidden },
      isRoomAwaited: context.isRoomAwaited,
      onUp: (held, machine) =>
        void context.report({ type: 'worker-up', worker, machine: { ...machine, ownerOnly, cannotMount }, held }),
      onLoad: (load) => void context.report({ type: 'worker-load', worker, load }),
      // The audit log leads an administrator from a job in the batch system's records to its user.
      onQueued(batchJobId, { job, task }): void {
        if (!task) return
        const { origin, jobId, index } = task
        const details = { runner: worker, batchJobId, batchJobName: job.name, jobId, task: index && Number(index) }
        const site = origin.isGuest ? origin.site : undefined
        context.audit({ site, user: origin.user, action: 'batch.submit', details, key: `${job.name} ${batchJobId}` })
      },
    })
  },
  async describe(config, { labels }) {
    const queue = openQueue(config, commandRunner(config.submitPrefix, FIRST_ANSWER_MS))
    const inventory = await queue.describe().catch(() => undefined)
    return inventory && machineOf(inventory, config, labels)
  },
  check: checkBatchRunner,
}
