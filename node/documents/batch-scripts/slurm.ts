/** Translates #SBATCH directives. docs/reference/directives.md has the table. */

import { type BatchScript, SCRIPT_SIGNALS } from '../../../protocols/batch-script.ts'
import type { AwaitedJob } from '../../../protocols/job-fields.ts'
import { NotationError } from '../../../protocols/units.ts'
import { type Directive, namingOption, readCount, ScriptRequest } from './request.ts'
import { type GivenOption, readOptions } from './slurm-options.ts'
import { type Gpus, readArray, readGpus, readMiB, readTime } from './slurm-values.ts'

/** Reads an option's value, if it is given. `fields` are those of the job spec that come from it. */
type Read = <T>(name: string, parse: (value: string) => T, ...fields: string[]) => T | undefined

/** The options that a job can read back as variables, by how those start: --qos is SLURM_JOB_QOS. */
const ECHOED = {
  SLURM_JOB_: ['account', 'partition', 'qos', 'reservation'],
  SLURM_: `cpus-per-gpu distribution gpus gpus-per-node gpus-per-socket gpus-per-task ntasks-per-core ntasks-per-gpu
    ntasks-per-socket threads-per-core`.split(/\s+/),
}
/** The options that sbatch also takes from the shell, by the rest of the variable's name after SBATCH_. */
const FROM_SHELL = {
  ACCOUNT: 'account',
  ARRAY_INX: 'array',
  CONSTRAINT: 'constraint',
  CPUS_PER_GPU: 'cpus-per-gpu',
  ERROR: 'error',
  EXPORT: 'export',
  GPUS: 'gpus',
  GPUS_PER_NODE: 'gpus-per-node',
  GPUS_PER_TASK: 'gpus-per-task',
  GRES: 'gres',
  JOB_NAME: 'job-name',
  MEM_PER_CPU: 'mem-per-cpu',
  MEM_PER_GPU: 'mem-per-gpu',
  MEM_PER_NODE: 'mem',
  OPEN_MODE: 'open-mode',
  OUTPUT: 'output',
  PARTITION: 'partition',
  QOS: 'qos',
  RESERVATION: 'reservation',
  SIGNAL: 'signal',
  TIMELIMIT: 'time',
  WCKEY: 'wckey',
}
const LINUX_SIGNALS = { HUP: 1, INT: 2, QUIT: 3, USR1: 10, USR2: 12, ALRM: 14, TERM: 15, CONT: 18, XCPU: 24 }

const CONDITIONS = new Map<string, AwaitedJob['when']>([
  ['after', 'started'],
  ['afterany', 'ended'],
  ['afterok', 'succeeded'],
  ['aftercorr', 'succeeded'],
  ['afternotok', 'failed'],
])

/** As under sbatch, the submitting shell's SBATCH_ACCOUNT and its like outrank the script, and `commandLine` outranks both. */
export function readSlurm(
  directives: Directive[],
  request: ScriptRequest,
  environment: NodeJS.ProcessEnv,
  commandLine: string[],
): void {
  const outside = (place: string, words: string[]): Directive => ({
    line: 0,
    text: words.join(' '),
    outside: { place, words },
  })
  const ofShell = Object.entries(FROM_SHELL).flatMap(([name, option]) => {
    const value = environment[`SBATCH_${name}`]
    return value ? outside(`SBATCH_${name}`, [`--${option}=${value}`]) : []
  })
  const given = readOptions([...directives, ...ofShell, outside('the command line', commandLine)], request)
  const read: Read = (name, parse, ...fields) => {
    const option = given.get(name)
    return (
      option &&
      request.at(option.directive, () => namingOption(`--${name}`, () => parse(option.value ?? '')), ...fields)
    )
  }
  const path = (text: string): string | undefined => {
    if (/\$[\w{(]/.test(text)) request.warn(`as under sbatch, $ stays as typed in ${text}: write the path out`)
    // sbatch would look for a folder called ~, which nobody means.
    return text.replace(/^~(?=\/|$)/, () => environment.HOME ?? '~') || undefined
  }
  const stream = (text: string): string | undefined => (/^none$/i.test(text) ? '/dev/null' : path(text))

  request.name = read('job-name', (name) => name || undefined, 'name')
  request.array = read('array', readArray, 'array')
  request.timeSeconds = read('time', readTime, 'timeSeconds')
  request.diskMiB = read('tmp', readMiB, 'diskMiB')
  request.workdir = read('chdir', path, 'workdir')
  request.stdin = read('input', stream, 'stdin')
  request.stdout = read('output', stream, 'stdout')
  request.stderr = read('error', stream, 'stderr')
  request.append = read('open-mode', readOpenMode)
  read('requeue', checkRequeueMode)
  const requeue = [...given.keys()].findLast((name) => name.endsWith('requeue'))
  if (requeue) request.whenUnreachable = requeue === 'requeue' ? 'rerun' : 'wait'
  request.inherits = 'by default'
  read('export', (list) => readExport(list, request), 'env')
  read('dependency', (list) => readDependencies(list, request), 'after')
  request.signal = read('signal', readScriptSignal)
  // The script gets it from peerbatch at every site, and must not get it from Slurm as well.
  if (request.signal) given.delete('signal')
  read('mail-type', String, 'mail')
  read('clusters', (list) => readClusters(list, request))
  readLayout(read, request)
  readMemory(read, request)
  keepOptions(given, request)
}

/** A job on another cluster would be lost to the home's runner, so the option is not passed on. */
function readClusters(list: string, request: ScriptRequest): void {
  request.warn(
    `--clusters=${list} has no effect, as a site fronts one cluster: choose among sites with \`submit --site\``,
  )
  if (!/,|^all$/.test(list)) request.echoed.SLURM_CLUSTER_NAME = list
}

function readOpenMode(mode: string): boolean {
  if (!/^[at]/i.test(mode)) throw new NotationError('write append or truncate')
  return /^a/i.test(mode)
}

/** Undefined without `B:`, where the signal is for the steps of a real Slurm. */
function readScriptSignal(text: string): BatchScript['signal'] {
  const [, signal, seconds = '60'] = /^R?BR?:(?:SIG)?([^@]*)(?:@(.*))?$/i.exec(text) ?? []
  if (signal === undefined) return undefined
  const name = SCRIPT_SIGNALS.find((known) => known === signal.toUpperCase() || LINUX_SIGNALS[known] === Number(signal))
  if (!name) throw new NotationError(`"${signal}" is no signal for a script: write one of ${SCRIPT_SIGNALS.join(', ')}`)
  if (readCount(seconds, 0) > 65_535) throw new NotationError('the signal comes at most 65535 seconds before the end')
  return { name, seconds: Number(seconds) }
}

function readExport(list: string, request: ScriptRequest): void {
  const items = list.match(/(?:[^,"']|"[^"]*"|'[^']*')+/g) ?? []
  request.inherits = items.some((item) => /^all$/i.test(item)) ? 'as asked' : 'no'
  for (const item of items) {
    if (!/^(all|none|nil)$/i.test(item)) request.export(item.replace(/^(\w+=)(["'])(.*)\2$/s, '$1$3'))
  }
}

/** For submit's own --dependency, which any job may have. Only the request's `after` and `isSingleton` are set. */
export function readDependencyFlag(list: string): ScriptRequest {
  const request = new ScriptRequest('', 'slurm')
  request.at({ line: 0, text: list, outside: { place: '--dependency', words: [list] } }, () =>
    readDependencies(list, request),
  )
  return request
}

function readDependencies(list: string, request: ScriptRequest): void {
  if (list.includes('?')) throw new NotationError('a job waits for all that it names, not for any one: use commas')
  if (list.includes('+')) throw new NotationError('a delay is not supported: remove it, and sleep in the script')
  for (const item of list.split(',').filter(Boolean)) {
    const [type = '', ...ids] = item.split(':')
    const when = CONDITIONS.get(type.toLowerCase())
    if (item === 'singleton') request.isSingleton = true
    else if (/^\d+$/.test(item)) request.await(item, 'ended')
    else if (when && ids.length > 0)
      for (const id of ids) request.await(id, when, /^aftercorr$/i.test(type) || undefined)
    else
      throw new NotationError(
        `"${item}" is not supported: write singleton, or ${[...CONDITIONS.keys()].join(':JOB, ')}:JOB`,
      )
  }
}

/** Slurm counts tasks, which are the ranks of one run of the script. A job spec counts what each node gives. */
function readLayout(read: Read, request: ScriptRequest): void {
  const tasks = read('ntasks', readCount, 'cpus')
  const askedPerNode = read('ntasks-per-node', readCount, 'cpus')
  const cpusPerTask = read('cpus-per-task', readCount, 'cpus')
  const askedNodes = read('nodes', (range) => readCount(range.replace(/-\d+$/, '')), 'nodes')
  const nodes = Math.min(askedNodes ?? (tasks && askedPerNode ? Math.ceil(tasks / askedPerNode) : 1), tasks ?? Infinity)
  let perNode = tasks ? Math.ceil(tasks / nodes) : askedPerNode

  const times = (factor: number) => (text: string) => {
    const { count, type } = readGpus(text)
    return { count: Math.ceil(count * factor), type }
  }
  const gpus = [
    read('gres', (list) => readGres(list, request), 'gpus'),
    read('gpus-per-node', readGpus, 'gpus'),
    read('gpus-per-task', times(perNode ?? 1), 'gpus'),
    read('gpus-per-socket', times(read('sockets-per-node', (text) => Number.parseInt(text, 10)) || 1), 'gpus'),
    read('gpus', times(1 / nodes), 'gpus'),
  ].filter((asked) => asked !== undefined)
  const tasksPerGpu = read('ntasks-per-gpu', readCount)
  if (gpus.length > 0) request.gpus = Math.max(...gpus.map(({ count }) => count))
  else if (tasksPerGpu && perNode) request.gpus = Math.ceil(perNode / tasksPerGpu)
  request.gpuType = gpus.find(({ type }) => type)?.type
  if (tasksPerGpu && request.gpus) perNode ??= tasksPerGpu * request.gpus

  const forGpus = read('cpus-per-gpu', (text) => readCount(text) * needGpus(request), 'cpus')
  // With --overcommit, the tasks of a node share the CPUs of one.
  const isShared = read('overcommit', () => true)
  const forTasks = perNode || cpusPerTask ? (isShared ? 1 : (perNode ?? 1)) * (cpusPerTask ?? 1) : undefined
  request.cpus = Math.max(forTasks ?? 0, forGpus ?? 0, read('mincpus', readCount) ?? 0) || undefined
  if (askedNodes || nodes > 1) request.nodes = nodes

  const total = tasks ?? (perNode && perNode * nodes)
  if (total) Object.assign(request.layout, { SLURM_NTASKS: `${total}`, SLURM_NPROCS: `${total}` })
  if (askedPerNode) request.layout.SLURM_NTASKS_PER_NODE = `${askedPerNode}`
  if (cpusPerTask) request.layout.SLURM_CPUS_PER_TASK = `${cpusPerTask}`
  if (isShared) request.layout.SLURM_OVERCOMMIT = '1'
  const fitting = Math.floor((request.cpus ?? 1) / (cpusPerTask ?? 1))
  request.layout.SLURM_TASKS_PER_NODE = `${perNode ?? fitting}${nodes > 1 ? `(x${nodes})` : ''}`
  if (total && perNode && total > 1) {
    const words = [
      `--ntasks=${total}`,
      `--cpus-per-task=${cpusPerTask ?? Math.max(1, Math.floor((request.cpus ?? 1) / perNode))}`,
    ]
    if (askedPerNode) words.push(`--ntasks-per-node=${Math.max(askedPerNode, perNode)}`)
    else if (askedNodes === 1) words.push('--nodes=1')
    request.kept.push({ words, about: 'cpus' })
  }
}

function readGres(list: string, request: ScriptRequest): Gpus | undefined {
  if (/^(none)?$/i.test(list)) return undefined
  const items = list.split(',').map((item) => item.replace(/^gres[:/]/, ''))
  const gpus = items.filter((item) => /^gpu(:|$)/.test(item))
  // A later --gres replaces an earlier one, so the list is kept whole.
  if (gpus.length < items.length) request.kept.push({ words: [`--gres=${list}`], about: gpus[0] ? 'gpus' : undefined })
  return gpus[0] ? readGpus(gpus.map((item) => item.slice('gpu:'.length) || '1').join(',')) : undefined
}

function needGpus({ gpus }: ScriptRequest): number {
  if (gpus) return gpus
  throw new NotationError('the script asks for no GPU: add --gpus')
}

function readMemory(read: Read, request: ScriptRequest): void {
  for (const [name, per] of [
    ['mem', 'node'],
    ['mem-per-cpu', 'cpu'],
    ['mem-per-gpu', 'gpu'],
  ] as const) {
    const parse = (text: string): void => {
      if (request.memory) throw new NotationError('give only one of --mem, --mem-per-cpu and --mem-per-gpu')
      if (per === 'gpu') needGpus(request)
      request.memory = { sizeMiB: readMiB(text), per }
      const { sizeMiB } = request.memory
      if (per === 'gpu') request.echoed.SLURM_MEM_PER_GPU = `${sizeMiB}`
      if (per === 'cpu' || sizeMiB === 0) request.kept.push({ words: [`--${name}=${sizeMiB}`], about: 'memory' })
      if (sizeMiB === 0)
        request.warn(`--${name}=0 is all of a node's memory under Slurm; anywhere else it reserves none`)
    }
    read(name, parse, 'memoryMiB')
  }
}

/** peerbatch itself runs a task again, so Slurm's faster way of doing that has no part to play. */
function checkRequeueMode(mode: string): void {
  if (mode && mode !== 'expedite')
    throw new NotationError(`"${mode}" is no mode: write --requeue or --requeue=expedite`)
}

function keepOptions(given: Map<string, GivenOption>, request: ScriptRequest): void {
  for (const [prefix, names] of Object.entries(ECHOED)) {
    for (const name of names) {
      const value = given.get(name)?.value
      if (value) request.echoed[prefix + name.toUpperCase().replaceAll('-', '_')] = value
    }
  }
  for (const { name, value, isKept } of given.values()) {
    if (!isKept) continue
    const isPerJob = name === 'mail-type' && !/array_tasks|^none$/i.test(value ?? '')
    request.kept.push({
      words: [value === undefined ? `--${name}` : `--${name}=${value}`],
      about: isPerJob ? 'mail' : undefined,
    })
  }
}
