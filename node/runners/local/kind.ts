/** Makes the local runner from site.yaml. */

import type { LocalRunnerConfig } from '../../../protocols/runners.ts'
import { canMount } from '../../execution/isolation/can-mount.ts'
import { withDefaultLimits } from '../../execution/isolation/rules.ts'
import { describeMachine } from '../machine.ts'
import type { RunnerKind } from '../runner.ts'
import { reportingAs } from '../single-worker.ts'
import { LOCAL_WORKER, LocalRunner } from './local-runner.ts'

export const LOCAL: RunnerKind<LocalRunnerConfig> = {
  open(config, context): LocalRunner {
    const { terms } = context.isolation
    const measured = describeMachine(config, context.config.labels, context.folder.work)
    const machine = { ...measured, ownerOnly: terms.kind === undefined, cannotMount: !canMount() }
    return new LocalRunner({
      ...reportingAs(LOCAL_WORKER, context),
      isolation: withDefaultLimits(terms, machine),
      onUp: (held) => void context.report({ type: 'worker-up', worker: LOCAL_WORKER, machine, held }),
    })
  },
  describe: async (config, { labels }, folder) => describeMachine(config, labels, folder.work),
}
