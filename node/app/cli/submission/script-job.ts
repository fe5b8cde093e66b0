/** Makes a batch script's request into the fields of a job, given submit's flags, and says what came of it. */
import { basename, isAbsolute, resolve } from 'node:path'
import { SCHEDULER_NAMES } from '../../../../protocols/batch-script.ts'
import { JobFields } from '../../../../protocols/job-fields.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { counted } from '../../../../protocols/units.ts'
import { InputError } from '../../../base/errors.ts'
import type { KeptOption, ScriptRequest } from '../../../documents/batch-scripts/request.ts'
import type { JobFile } from '../../../documents/job-file.ts'
import { note } from '../output.ts'
import { shellVariables } from './shell-variables.ts'
import type { SpecFlags } from './spec-flags.ts'

const WARNINGS_SHOWN = 20

export interface SubmittedFile extends JobFile {
  /** Names of other jobs to wait for, which only the node can turn into ids. */
  afterNames?: string[]
}

export function scriptJob(request: ScriptRequest, script: string, args: string[], flags: SpecFlags): SubmittedFile {
  const { path, system, lines } = request
  const placeOf: JobFile['placeOf'] = (field) => {
    const line = field.map((key) => lines.get(String(key))).findLast(Boolean)
    return line ? `${path}:${line}` : path
  }
  const travels =
    flags.chdir === undefined &&
    Boolean(flags.site ?? flags.inputs ?? flags.shared ?? flags.dataset ?? flags.outputs ?? flags.checkpoint)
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
  const { env, functions, inherited } = environmentOf(request, travels, flags)
  for (const name of flags.secret ?? []) delete env[name]
  const log = (field: 'stdout' | 'stderr'): string | undefined => logPath(request, field, travels)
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
      submitDir: travels ? undefined : process.cwd(),
      stdin: request.stdin,
      stdout: log('stdout') ?? (isArray ? 'slurm-%A_%a.out' : 'slurm-%j.out'),
      stderr: log('stderr'),
      append: request.append,
      signal: request.signal,
      allocation: unlessEmpty({ ...request.echoed, ...layoutOf(request, flags) }),
      functions: unlessEmpty(functions),
    }),
  }
  if (travels && request.workdir) request.warn('a job that travels runs in a folder of its own', lines.get('workdir'))
  const afterNames = flags.after ? [] : [...request.afterNames, ...(request.isSingleton ? [flags.name ?? name] : [])]

  showWarnings(request)
  if (travels) {
    note(`${path} travels: it starts in a folder that holds only its --inputs, and its logs come back as outputs`)
  } else {
    const folder = flags.chdir ?? request.workdir ?? '.'
    const shown = folder.startsWith('~') ? folder : resolve(folder)
    note(`${path} runs in place, with workdir ${shown}, so at home only: --site any and --inputs let it travel`)
  }
  if (inherited) note(inherited)
  if (options.length > 0)
    note(`kept for the home's own ${SCHEDULER_NAMES[system]}, and unused elsewhere: ${options.join(' ')}`)
  if (system === 'slurm' && callsSrun(script)) note(`${path} calls srun, which works only under Slurm`)
  if (afterNames.length > 0) note(`it waits for the unfinished jobs that are called ${afterNames.join(' or ')}`)
  return { fields, folder: process.cwd(), placeOf, afterNames }
}

/** Flags are laid over these later, but memory for each CPU or GPU must follow them now. */
function resourcesOf(request: ScriptRequest, flags: SpecFlags): JobFile['fields']['resources'] {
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
  { cpus, mem }: SpecFlags,
): Record<string, string> {
  if (system !== 'slurm') return layout
  const perCpu = memory?.per === 'cpu' && mem === undefined && { SLURM_MEM_PER_CPU: `${memory.sizeMiB}` }
  return { ...perCpu, ...(cpus ? { SLURM_NTASKS: `${nodes}`, SLURM_CPUS_PER_TASK: `${cpus}` } : layout) }
}

function keptOptions(request: ScriptRequest, flags: SpecFlags, isArray: boolean): string[] {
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

/** The shell's variables may hold secrets, so they never travel, and a dry run shows them only if the script asks. */
function environmentOf(
  request: ScriptRequest,
  travels: boolean,
  { dryRun }: SpecFlags,
): { env: Record<string, string>; functions: Record<string, string>; inherited?: string } {
  const env: Record<string, string> = {}
  const functions: Record<string, string> = {}
  let inherited: string | undefined
  if (request.inherits === 'as asked' && travels) {
    inherited = "this shell's variables do not travel: name those that the script needs with --env"
  } else if (request.inherits === 'by default' && !travels && dryRun) {
    inherited = "as under sbatch, it gets this shell's variables, which a dry run leaves out"
  } else if (request.inherits !== 'no' && !travels) {
    const shell = shellVariables()
    Object.assign(env, shell.env)
    Object.assign(functions, shell.functions)
    inherited = `it gets ${counted(Object.keys(env).length, 'variable')} of this shell`
  }
  for (const [name, written] of request.env) {
    const value = written ?? (Object.hasOwn(process.env, name) ? process.env[name] : undefined)
    if (value === undefined)
      request.warn(`${name} is not set in this shell, so the job lacks it`, request.lines.get('env'))
    else env[name] = value
  }
  return { env, functions, inherited }
}

/** Another site has none of the home's folders, and only what lies in the task's own comes back. */
function logPath(request: ScriptRequest, field: 'stdout' | 'stderr', travels: boolean): string | undefined {
  const path = request[field]
  if (!path || !travels || path === '/dev/null') return path
  if (!isAbsolute(path) && !/^(~|\$HOME)|(^|\/)\.\.(\/|$)/.test(path)) return path
  const name = path.endsWith('/') || /^(~|\$HOME|\.\.)$/.test(basename(path)) ? '.' : basename(path)
  request.warn(`as the job travels, ${path} becomes ${name} in the task's folder`, request.lines.get(field))
  return name
}

function callsSrun(script: string): boolean {
  return script.includes('srun') && /\bsrun\s/.test(script.replace(/#.*/g, ''))
}

function showWarnings({ path, warnings }: ScriptRequest): void {
  const inOrder = warnings.toSorted((a, b) => a.line - b.line)
  for (const { line, text } of inOrder.slice(0, WARNINGS_SHOWN)) note(`warning: ${path}:${line}: ${text}`)
  if (warnings.length > WARNINGS_SHOWN) note(`warning: ${path}: and more, from line ${inOrder[WARNINGS_SHOWN]?.line}`)
}

function given<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as T
}

function unlessEmpty(values: Record<string, string>): Record<string, string> | undefined {
  return Object.keys(values).length > 0 ? values : undefined
}
