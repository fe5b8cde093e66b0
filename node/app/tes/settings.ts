/** A task's resources, and what else it may set of its job: in `backend_parameters`, or in tags for clients of TES 1.0. */
import { z } from 'zod'
import { Usd } from '../../../protocols/cloud.ts'
import { Placement, ProjectName } from '../../../protocols/job-fields.ts'
import type { JobSpecInput } from '../../../protocols/job-spec.ts'
import { DurationSeconds } from '../../../protocols/notation.ts'
import type { TesTask } from '../../../protocols/tes.ts'
import { InputError } from '../../base/errors.ts'
import { describeIssues } from '../../documents/issues.ts'
import type { TesRecord } from '../../store/tes-tasks.ts'

const Settings = z.object({
  peerbatch_site: z
    .string()
    .transform((names): unknown => (names === 'any' ? names : names.split(',').map((name) => name.trim())))
    .pipe(Placement.shape.sites)
    .optional(),
  peerbatch_time: DurationSeconds.optional(),
  peerbatch_gpus: z.coerce.number().int().nonnegative().optional(),
  peerbatch_project: ProjectName.optional(),
  peerbatch_budget: z.coerce.number().pipe(Usd).optional(),
})

export const BACKEND_PARAMETERS = Object.keys(Settings.shape)

type JobSettings = Pick<JobSpecInput, 'resources' | 'placement' | 'project' | 'budgetUsd'>

export function settingsOf({ tags, resources = {} }: TesTask): JobSettings {
  const given = Object.entries({ ...tags, ...resources.backend_parameters })
  const checked = Settings.safeParse(Object.fromEntries(given.map(([key, value]) => [key.toLowerCase(), value])))
  if (!checked.success) throw new InputError(describeIssues(checked.error))
  const { data } = checked
  return withoutUndefined({
    resources: withoutUndefined({
      cpus: resources.cpu_cores || undefined,
      memoryMiB: inMiB(resources.ram_gb),
      diskMiB: inMiB(resources.disk_gb),
      gpus: data.peerbatch_gpus,
      timeSeconds: data.peerbatch_time,
    }),
    placement: withoutUndefined({ sites: data.peerbatch_site }),
    project: data.peerbatch_project,
    budgetUsd: data.peerbatch_budget,
  })
}

/** The specification has unknown parameters dropped with a warning, unless the task is strict. */
export function withKnownParameters(task: TesTask): Omit<TesRecord, 'contents'> {
  const { backend_parameters: given = {}, backend_parameters_strict: isStrict } = task.resources ?? {}
  const isKnown = (key: string): boolean => BACKEND_PARAMETERS.includes(key.toLowerCase())
  // A misspelt peerbatch_site would let the task's files go to any site.
  const misspelt = Object.keys({ ...task.tags, ...given }).find((key) => /^peerbatch/i.test(key) && !isKnown(key))
  if (misspelt) throw new InputError(`${misspelt} is unknown: write one of ${BACKEND_PARAMETERS.join(', ')}`)
  const unknown = Object.keys(given).filter((key) => !isKnown(key))
  if (unknown.length === 0) return { task, remarks: [] }
  const fault = `resources.backend_parameters: unsupported: ${unknown.join(', ')}. The keys are ${BACKEND_PARAMETERS.join(', ')}`
  if (isStrict) throw new InputError(fault)
  const backend_parameters = Object.fromEntries(Object.entries(given).filter(([key]) => isKnown(key)))
  return { task: { ...task, resources: { ...task.resources, backend_parameters } }, remarks: [`warning: ${fault}`] }
}

/** Engines differ on whether a gigabyte is a power of 10 or of 2. The larger suits both. */
function inMiB(gigabytes = 0): number | undefined {
  return Math.ceil(gigabytes * 1024) || undefined
}

/** A field that is there would hide the site's default, even if it is undefined. */
function withoutUndefined<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as T
}
