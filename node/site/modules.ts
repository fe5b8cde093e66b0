/** The environment modules of the node's own machine, as each of its runners finds them. Remote workers say their own. */
import { join } from 'node:path'
import type { Logger } from 'pino'
import { WorkerId } from '../../protocols/ids.ts'
import { runnerName } from '../../protocols/runners.ts'
import type { SiteConfig } from '../../protocols/site-config.ts'
import type { ModuleCatalog } from '../../protocols/worker.ts'
import type { SiteFolder } from '../base/site-folder.ts'
import { ModuleWatch } from '../execution/modules/module-watch.ts'

export function watchesOfRunners(
  { folder, config, log }: { folder: SiteFolder; config: SiteConfig; log: Logger },
  onChange: (worker: WorkerId, catalog: ModuleCatalog) => void,
): Map<WorkerId, ModuleWatch> {
  return new Map(
    config.runners.map((runner) => {
      const worker = WorkerId.parse(runnerName(runner))
      const watch = new ModuleWatch({
        file: join(folder.root, `modules-${worker}.json`),
        setup: 'setup' in runner ? runner.setup : undefined,
        log: log.child({ worker }),
        onChange: (catalog) => onChange(worker, catalog),
      })
      return [worker, watch]
    }),
  )
}
