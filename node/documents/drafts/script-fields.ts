/** Makes a batch script's request into the fields of a job, given submit's flags. It reads no file and no variable. */
import { basename, isAbsolute } from 'node:path'
import { JobFields } from '../../../protocols/job-fields.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { InputError } from '../../base/errors.ts'
import type { KeptOption, ScriptRequest } from '../batch-scripts/request.ts'
import type { JobFile } from '../job-file.ts'
import type { JobFlags } from './job-flags.ts'

const CALLS_STAND_IN = /\b(srun|mpirun|mpiexec|module|ml|conda|(micro)?mamba)[ \t]/

/** What depends on where the script is submitted from. */
export interface ScriptSetting {
  travels: boolean
  /** Absent for a script that travels without its folder. */
  submitDir?: string
  /** Whether a log may stay where its directive puts it. By default it may if the script has its folder. */
  keepsLog?: (pattern: string) => boolean
  /** Unless this is false, a script that travels can call srun, and is ended if it asks for software that its job lacks. */
  hasStandIns?: boolean
  env: Record<string, string>
  functions: Record<string, string>
}

export interface ScriptFields extends Omit<JobFile, 'folder'> {
  afterNames: string[]
}

/** What the user should know is added to the request's warnings. */
export function scriptFields(
  request: ScriptRequest,
  script: string,
  args: string[],
  flags: JobFlags,
  { travels, submitDir, keepsLog = () => submitDir !== undefined, hasStandIns = true, env, functions }: ScriptSetting,
): ScriptFields {
  const { path, system, lines } = request
  const placeOf: JobFile['placeOf'] = (field) => {
    const line = field.map((key) => lines.get(String(key))).findLast(Boolean)
    return line ? `${path}:${line}` : path
  }
  const isArray = Boolean(request.array ?? flags.array ?? flags.sweep ?? flags.sweepFile)
  const name = request.name ?? basename(path).slice(0, LIMITS.nameLength)
  const options = keptOptions(request, flags, isArray)
  // With an option of its own it gets a job of its own, as srun needs, and no place in a pilot.
  if (options.length === 0 && !travels && system === 'slurm' && callsSrun(script))
    options.push(`--nodes=${request.nodes ?? 1}`)
  if (options.length > LIMITS.batchOptions) {
    throw new InputError(
      `${path}: more than ${LIMITS.batchOptions} words are for the batch system: remove some options`,
    )
  }
  const log = (field: 'stdout' | 'stderr'): string | undefined =>
    keepsLog(request[field] ?? '') ? request[field] : logPath(request, field)
  const fields: JobFile['fields'] = {
    ...JobFields.parse({}),
    name,
    script,
    env,
    resources: resourcesOf(request, flags),
    whenUnreachable: request.whenUnreachable ?? 'rerun',
    ...given({
      workdir: travels ? undefined : (request.workdir ?? '.'),
      array: request.array,
      maxParallel: request.maxParallel,
      after: request.after.length > 0 ? request.after : undefined,
      batch: options.length > 0 && (system === 'slurm' || system === 'gridengine') ? { system, options } : undefined,
    }),
    batchScript: given({
      system,
      args: args.length > 0 ? args : undefined,
      shell: request.shell,
      submitDir,
      stdin: request.stdin,
      stdout: log('stdout') ?? (isArray ? 'slurm-%A_%a.out' : 'slurm-%j.out'),
      stderr: log('stderr'),
      append: request.append,
      signal: request.signal,
      allocation: unlessEmpty({ ...request.echoed, ...layoutOf(request, flags) }),
      functions: unlessEmpty(functions),
      standIns: travels && hasStandIns && CALLS_STAND_IN.test(script) ? {} : undefined,
    }),
  }
  if (submitDir === undefined && request.workdir)
    request.warn('a job that travels runs in a folder of its own', lines.get('workdir'))
  const afterNames = flags.after ? [] : [...request.afterNames, ...(request.isSingleton ? [flags.name ?? name] : [])]
  return { fields, placeOf, afterNames }
}

/** Flags are laid over these later, but memory for each CPU or GPU must follow them now. */
function resourcesOf(request: ScriptRequest, flags: JobFlags): JobFile['fields']['resources'] {
  const { cpus, gpus, gpuType, diskMiB, timeSeconds, nodes, memory } = request
  const counts = { node: 1, cpu: flags.cpus ?? cpus ?? 1, gpu: flags.gpus ?? gpus ?? 0 }
  const memoryMiB = memory && memory.sizeMiB * counts[memory.per]
  return given({
    cpus,
    memoryMiB,
    gpus,
    gpuType: (flags.gpus ?? gpus) ? gpuType : undefined,
    diskMiB,
    timeSeconds,
    nodes,
  })
}

function layoutOf(
  { system, layout, memory, nodes = 1 }: ScriptRequest,
  { cpus, mem }: JobFlags,
): Record<string, string> {
  if (system !== 'slurm') return layout
  const perCpu = memory?.per === 'cpu' && mem === undefined && { SLURM_MEM_PER_CPU: `${memory.sizeMiB}` }
  return { ...perCpu, ...(cpus ? { SLURM_NTASKS: `${nodes}`, SLURM_CPUS_PER_TASK: `${cpus}` } : layout) }
}

function keptOptions(request: ScriptRequest, flags: JobFlags, isArray: boolean): string[] {
  const replaced = { cpus: flags.cpus, memory: flags.mem, gpus: flags.gpus, mail: isArray || undefined }
  const stays = ({ about }: KeptOption): boolean => !about || replaced[about] === undefined
  if (isArray && request.kept.some(({ about }) => about === 'mail')) {
    request.warn(
      '--mail-type is not used, as it would mail for every task: add ARRAY_TASKS for that',
      request.lines.get('mail'),
    )
  }
  return request.kept.filter(stays).flatMap(({ words }) => words)
}

/** Another site has none of the home's folders, and only what lies in the task's own comes back. */
function logPath(request: ScriptRequest, field: 'stdout' | 'stderr'): string | undefined {
  const path = request[field]
  if (!path || path === '/dev/null') return path
  if (!isAbsolute(path) && !/^(~|\$HOME)|(^|\/)\.\.(\/|$)/.test(path)) return path
  const name = path.endsWith('/') || /^(~|\$HOME|\.\.)$/.test(basename(path)) ? '.' : basename(path)
  request.warn(`as the job travels, ${path} becomes ${name} in the task's folder`, request.lines.get(field))
  return name
}

export function callsSrun(script: string): boolean {
  return script.includes('srun') && /\bsrun\s/.test(script.replace(/#.*/g, ''))
}

function given<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as T
}

function unlessEmpty(values: Record<string, string>): Record<string, string> | undefined {
  return Object.keys(values).length > 0 ? values : undefined
}
