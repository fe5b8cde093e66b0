/** Fills in what a spec leaves out from the site's defaults, and says in words what that came to. */
import { overlaidPlacement } from '../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { counted, formatDuration, formatSize } from '../../../protocols/units.ts'

export function withDefaults(written: JobSpec, defaults: SiteConfig['defaults']): { spec: JobSpec; applied: string[] } {
  const resources = { cpus: 1, ...defaults.resources, ...written.resources }
  // A job that runs in place stays at home, wherever others go by default.
  const placement = written.workdir ? written.placement : overlaidPlacement(defaults.placement, written.placement)
  const { cpus, memoryMiB, gpus, timeSeconds } = resources
  const { sites = 'any', excludeSites = [] } = placement
  const alsoExcluded = excludeSites.filter((name) => !written.placement.excludeSites?.includes(name))
  const applied = [
    written.resources.cpus === undefined && counted(cpus, 'CPU'),
    written.resources.memoryMiB === undefined &&
      (memoryMiB ? `${formatSize(memoryMiB * 2 ** 20)} of memory` : 'no memory reserved'),
    written.resources.gpus === undefined && gpus && counted(gpus, 'GPU'),
    written.resources.timeSeconds === undefined &&
      (timeSeconds ? `a time limit of ${formatDuration(timeSeconds)}` : 'no time limit'),
    !written.placement.sites && !written.workdir && (sites === 'any' ? 'any member site' : `only ${sites.join(', ')}`),
    alsoExcluded.length > 0 && `not ${alsoExcluded.join(', ')}`,
  ]
  return { spec: { ...written, resources, placement }, applied: applied.filter((text) => typeof text === 'string') }
}
