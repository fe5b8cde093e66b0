/** Reads the job script that Snakemake writes for a rule. A comment near its top holds the job's properties as JSON. */
import type { JobSpecInput } from '../../protocols/job-spec.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { parseDuration } from '../../protocols/units.ts'
import { InputError } from '../base/errors.ts'
import { readTextFile } from './text-file.ts'

interface Properties {
  rule?: string
  groupid?: string
  wildcards?: Record<string, unknown>
  threads?: number
  resources?: Record<string, unknown>
}

/** It has a `placement` if its rule lets it travel. */
export type SnakemakeJob = Pick<JobSpecInput, 'name' | 'resources' | 'project' | 'placement' | 'batch'> & {
  script: string
}

export function readSnakemakeJob(path: string): SnakemakeJob {
  const script = readTextFile(path)
  const { rule, groupid, wildcards = {}, threads, resources = {} } = propertiesOf(path, script)
  /** Snakemake writes "<TBD>" for what it cannot work out yet. */
  const amount = (name: string): number | undefined =>
    Number(resources[name]) > 0 ? Number(resources[name]) : undefined
  const mebibytes = (kind: string): number | undefined =>
    Math.ceil(amount(`${kind}_mb`) ?? amount(`${kind}_mib`) ?? 0) || undefined
  const text = (name: string): string | undefined => (resources[name] ? String(resources[name]) : undefined)

  const site = text('peerbatch_site')
  const runtime = text('runtime')
  const options = ['partition', 'account'].flatMap((name) => {
    const value = text(`slurm_${name}`)
    return value ? `--${name}=${value}` : []
  })
  const values = Object.entries(wildcards).map(([name, value]) => `${name}=${value}`)
  return {
    name: [rule ?? groupid ?? 'snakemake', ...values].join(' ').slice(0, LIMITS.nameLength),
    script,
    resources: {
      cpus: threads || undefined,
      memoryMiB: mebibytes('mem'),
      diskMiB: mebibytes('disk'),
      gpus: amount('gpu') ?? amount('gpus') ?? amount('nvidia_gpu'),
      gpuType: text('gpu_model'),
      timeSeconds: runtime && /^\d/.test(runtime) ? 60 * Number(runtime) || parseDuration(runtime) : undefined,
    },
    project: text('project'),
    placement: site === undefined ? undefined : { sites: site === 'any' ? site : [site] },
    batch: options.length > 0 ? { system: 'slurm', options } : undefined,
  }
}

function propertiesOf(path: string, script: string): Properties {
  const json = /^# properties = (\{.*\})$/m.exec(script)?.[1] ?? ''
  try {
    // Python writes these three bare, which JSON does not allow.
    return JSON.parse(json.replace(/"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)/g, (token, bare) => (bare ? 'null' : token)))
  } catch {
    throw new InputError(
      `${path}: this is not a job script of Snakemake's: it needs the line "# properties = {properties}" of the default one`,
    )
  }
}
