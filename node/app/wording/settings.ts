/** The settings of a spec in words. No value of a variable or a secret is among them. */
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { parametersOf } from '../../../protocols/placeholders.ts'
import { counted, firstFew, formatDuration, formatSize } from '../../../protocols/units.ts'
import { money } from './text.ts'

export interface Setting {
  /** The spec's field. */
  key: string
  name: string
  value: string
}

const NAMES_SHOWN = 20
const LONGEST_VALUE = 1_000

type Wording = { [Key in keyof JobSpec]?: [name: string, describe: (value: NonNullable<JobSpec[Key]>) => string] }

const listed = (names: string[]): string => firstFew(names, NAMES_SHOWN) || 'none'
const size = (mebibytes: number): string => formatSize(mebibytes * 2 ** 20)
const joined = (parts: unknown[]): string => parts.filter(Boolean).join(', ')

const WORDING: Wording = {
  resources: [
    'Resources',
    ({ cpus, memoryMiB, gpus, gpuType, diskMiB, timeSeconds, nodes }) =>
      joined([
        cpus && counted(cpus, 'CPU'),
        memoryMiB && `${size(memoryMiB)} of memory`,
        gpus && counted(gpus, 'GPU'),
        gpuType && `GPUs of type ${gpuType}`,
        diskMiB && `${size(diskMiB)} of disk`,
        timeSeconds && `at most ${formatDuration(timeSeconds)}`,
        nodes && counted(nodes, 'machine'),
      ]),
  ],
  sweep: [
    'Sweep',
    (sweep) =>
      Array.isArray(sweep)
        ? `${counted(sweep.length, 'row')} of ${listed(parametersOf(sweep))}`
        : Object.entries(sweep)
            .map(([name, values]) => `${name} = ${listed(values)}`)
            .join('\n'),
  ],
  array: ['Indexes', String],
  software: [
    'Software',
    (software) => software.map(({ path, tree }) => `${path} (${formatSize(tree.unpackedBytes)})`).join('\n') || 'none',
  ],
  image: ['Image', ({ name, tree }) => `${name} (${formatSize(tree.unpackedBytes)})`],
  modules: ['Modules', listed],
  datasets: ['Datasets', listed],
  outputs: ['Outputs', listed],
  workdir: ['Runs in', String],
  mounts: ['Also appears at', (mounts) => listed(Object.keys(mounts))],
  cwd: ['Starts in', String],
  deliver: ['Outputs are written to', (targets) => listed(targets.map(({ to }) => to))],
  env: ['Variables', (env) => firstFew(Object.keys(env), NAMES_SHOWN)],
  secrets: ['Secrets', listed],
  placement: [
    'Sites',
    ({ sites, excludeSites, cloud }) =>
      joined([
        sites && listed([sites].flat()),
        excludeSites?.length && `not ${listed(excludeSites)}`,
        cloud && `cloud: ${cloud}`,
      ]),
  ],
  requires: [
    'Requires',
    ({ os, arch, labels = {} }) => joined([os, arch, ...Object.entries(labels).map((label) => label.join('='))]),
  ],
  maxParallel: ['At once', (count) => `at most ${counted(count, 'task')}`],
  retries: ['Retries', (count) => (count > 0 ? String(count) : '')],
  whenUnreachable: ['If a site is silent', (action) => (action === 'wait' ? 'wait for it' : '')],
  deadline: ['Deadline', String],
  budgetUsd: ['Budget', money],
  after: ['After', (jobs) => listed(jobs.map(({ job, when }) => `${job} has ${when}`))],
  batch: ['Batch options', ({ options }) => options.join(' ')],
  batchScript: [
    'Batch script',
    ({ stdout, stderr, submitDir, functions }) =>
      joined([
        stdout && `logs to ${joined([stdout, stderr])}`,
        submitDir && `submitted from ${submitDir}`,
        functions && `with ${counted(Object.keys(functions).length, 'shell function')}`,
      ]) || 'as submitted',
  ],
}

/** A field that has no wording of its own follows the others, as it is written. */
export function describeSettings(spec: Partial<JobSpec>): Setting[] {
  const keys = new Set([...Object.keys(WORDING), ...Object.keys(spec)] as (keyof JobSpec)[])
  return [...keys].flatMap((key) => {
    const [name, describe] = WORDING[key] ?? [
      key.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`),
      asWritten,
    ]
    const value = spec[key] === undefined ? '' : describe(spec[key] as never)
    return value ? { key, name, value: value.length > LONGEST_VALUE ? `${value.slice(0, LONGEST_VALUE)}…` : value } : []
  })
}

function asWritten(value: unknown): string {
  if (Array.isArray(value)) return listed(value.map(asWritten))
  if (typeof value !== 'object' || value === null) return String(value)
  return Object.entries(value)
    .map(([key, inner]) => `${key}: ${asWritten(inner)}`)
    .join('; ')
}
